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

/// A place in a type, whose `kind()` has a size that tells what is there. Method lookup prefers
/// [`Special`] to [`Ordinary`], which is how a macro can tell floats from other types.
pub struct Place<'a, T>(pub &'a T);

pub const FLOAT: usize = 1;
pub const SIGNED: usize = 2;

pub trait Ordinary {
    fn kind(&self) {}
}
impl<T> Ordinary for &Place<'_, T> {}

pub trait Special<const KIND: usize> {
    fn kind(&self) -> [u8; KIND] {
        [0; KIND]
    }
}
impl Special<FLOAT> for Place<'_, f32> {}
impl Special<FLOAT> for Place<'_, f64> {}
impl<const N: usize> Special<FLOAT> for Place<'_, [f32; N]> {}
impl<const N: usize> Special<FLOAT> for Place<'_, [f64; N]> {}
impl Special<SIGNED> for Place<'_, i8> {}
impl Special<SIGNED> for Place<'_, i16> {}

/// The kind of a place, from a closure that is never called.
pub const fn kind<T, Kind>(_: fn(&T) -> Kind) -> usize {
    size_of::<Kind>()
}

/// Where the first integer register and the first vector register come from, in the System V ABI.
///
/// It returns a struct of two words in registers that depend on which words hold floats alone.
/// `fields` has the offset and kind of each field, if the value was written out.
#[track_caller]
pub const fn first_registers<T>(mut fields: &[(usize, usize)]) -> [usize; 2] {
    if size_of::<T>() <= 8 || size_of::<T>() > 16 || align_of::<T>() == 16 {
        return [0, 0];
    }
    assert!(
        !fields.is_empty(),
        "write this `or_return` as `Name {{ field: value, ... }}` with every field, so that its floats can be told from its integers"
    );
    // The second word is also put in the second register of each kind, so only the first matters.
    while let [(offset, kind), rest @ ..] = fields {
        if *offset < 8 && *kind != FLOAT {
            return [0, 8];
        }
        fields = rest;
    }
    [8, 0]
}

/// The offset and kind of each listed field of a type.
#[macro_export]
#[doc(hidden)]
macro_rules! fields {
    ($type:ty; $([$($path:tt)+])*) => {
        &[$((::core::mem::offset_of!($type, $($path)+), $crate::kind_of!($type; . $($path)+))),*]
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! kind_of {
    ($type:ty; $($place:tt)*) => {
        $crate::returned::kind::<$type, _>(|value| {
            use $crate::returned::{Ordinary as _, Special as _};
            (&$crate::returned::Place(&(*value) $($place)*)).kind()
        })
    };
}
