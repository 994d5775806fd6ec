//! What can be known at compile time of a type that a function returns.
//!
//! Rust can tell the size and alignment of any type, but not what is inside it. So only the fields
//! that a value's expression writes out are known, and nothing is assumed of the rest.

use core::marker::PhantomData;

/// What a field's type is known to be. Each is the size of a type, which is how a macro learns it.
pub const UNKNOWN: usize = 0;
pub const FLOAT: usize = 1;
pub const INTEGER: usize = 2;
/// An integer that is extended to 32 bits when it is returned alone.
pub const SHORT_SIGNED: usize = 3;

/// A whole value, or a part that its expression does not divide further.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: usize,
    pub size: usize,
    pub align: usize,
    pub kind: usize,
    /// Whether some bit patterns are invalid. Floats have none such, so it holds an integer.
    pub has_niche: bool,
}

impl Field {
    /// The closure is never called. It names the field's type, and its kind.
    pub const fn at<Whole, T, Kind>(offset: usize, _: fn(&Whole) -> (Place<T>, Kind)) -> Field {
        let (size, has_niche) = (size_of::<T>(), size_of::<Option<T>>() == size_of::<T>());
        Field { offset, size, align: align_of::<T>(), kind: size_of::<Kind>(), has_niche }
    }

    /// For what may be one member of a union, whose other members could be integers.
    pub const fn or_union(self) -> Field {
        Field { kind: if self.kind == FLOAT { UNKNOWN } else { self.kind }, ..self }
    }

    pub(super) const fn holds_an_integer(&self) -> bool {
        matches!(self.kind, INTEGER | SHORT_SIGNED) || self.size <= 2 || self.has_niche
    }

    /// False if it could well be a packed struct, or hold one.
    pub(super) const fn is_naturally_aligned(&self) -> bool {
        self.kind != UNKNOWN
            || self.size <= 2
            || self.size == self.align
            || self.has_niche && self.align >= 4
    }
}

/// A field of type `T`. Method lookup prefers [`Known`] to [`Other`], where there is one for `T`.
pub struct Place<T>(PhantomData<T>);

impl<T> Place<T> {
    pub fn of(_: *const T) -> Place<T> {
        Place(PhantomData)
    }
}

pub trait Other {
    fn kind(&self) -> [u8; UNKNOWN] {
        []
    }
}
impl<T> Other for &Place<T> {}

pub trait Known<const KIND: usize> {
    fn kind(&self) -> [u8; KIND] {
        [0; KIND]
    }
}

macro_rules! known {
    ($kind:ident, $in_array:ident: $($(<$generic:ident>)? [$type:ty])*) => {$(
        impl<$($generic)?> Known<$kind> for Place<$type> {}
        impl<$($generic,)? const N: usize> Known<$in_array> for Place<[$type; N]> {}
    )*};
}
known!(FLOAT, FLOAT: [f32] [f64]);
known!(SHORT_SIGNED, INTEGER: [i8] [i16]);
known!(INTEGER, INTEGER: [bool] [char] [u8] [u16] [u32] [u64] [u128] [usize] [i32] [i64] [i128] [isize]);
known!(INTEGER, INTEGER: <T> [*const T] <T> [*mut T] <T> [Option<&T>] <T> [Option<&mut T>]);
known!(INTEGER, INTEGER: <T> [Option<core::ptr::NonNull<T>>]);

/// The [`Field`] at a path such as `a.0` in a type. With no path it is the whole.
#[macro_export]
#[doc(hidden)]
macro_rules! field {
    ($type:ty; $($($path:tt)+)?) => {
        $crate::platform::gate::field::Field::at::<$type, _, _>(
            0 $(+ ::core::mem::offset_of!($type, $($path)+))?,
            |whole| {
                use $crate::platform::gate::field::{Known as _, Other as _, Place};
                // SAFETY: nothing is read. Before Rust 1.92, naming a union's member is unsafe.
                #[allow(unused_unsafe)]
                let place = Place::of(unsafe { &raw const (*whole) $(. $($path)+)? });
                let kind = (&place).kind();
                (place, kind)
            },
        )
    };
}
