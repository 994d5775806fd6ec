//! An export's `or_return` value, laid out so that assembly can return it. A compiled function
//! could not: it loads a float, or copies a struct, with the very instructions that are missing.

use core::mem::ManuallyDrop;

/// A value with zeros after it, so that any two words of it can be loaded.
#[repr(C)]
pub struct Returned<T>(ManuallyDrop<T>, [u8; 16]);

// SAFETY: it is only ever copied out, as a constant is.
unsafe impl<T> Sync for Returned<T> {}

impl<T> Returned<T> {
    pub const fn new(value: T) -> Returned<T> {
        Returned(ManuallyDrop::new(value), [0; 16])
    }

    /// A copy of the constant. A volatile read takes no instruction but loads and stores.
    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the value came from a constant, of which any number of copies may be made.
        unsafe { (&raw const *self.0).read_volatile() }
    }
}
