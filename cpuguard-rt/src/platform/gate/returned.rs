//! An export's `or_return` value, laid out so that assembly can return it.

use core::mem::ManuallyDrop;

/// A value with zeros after it, so that every register can be loaded whatever its size.
#[repr(C, align(16))]
pub struct Returned<T>(ManuallyDrop<T>, [u8; 32]);

// SAFETY: it is only ever copied out, as a constant is.
unsafe impl<T> Sync for Returned<T> {}

impl<T> Returned<T> {
    pub const fn new(value: T) -> Returned<T> {
        Returned(ManuallyDrop::new(value), [0; 32])
    }
}

/// Returns the value as the compiler would.
///
/// # Safety
/// It came from a constant, of which any number of copies may be made.
pub unsafe extern "C" fn load<T>(value: &Returned<T>) -> T {
    // SAFETY: the caller promises that.
    unsafe { (&raw const value.0).cast::<T>().read() }
}
