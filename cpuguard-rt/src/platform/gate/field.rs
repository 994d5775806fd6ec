//! What can be known at compile time of a type that a function returns.
//!
//! Rust can tell the size and alignment of any type, but not what is inside it. So only the fields
//! that a value's expression writes out are known, and nothing is assumed of the rest.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

/// What a field's type is known to be. Each is the size of a type, which is how a macro learns it.
pub const UNKNOWN: usize = 0;
pub const FLOAT: usize = 1;
pub const INTEGER: usize = 2;
/// An integer that is extended to 32 bits when it is returned alone.
pub const SHORT_SIGNED: usize = 3;
const OPTION: usize = 4;

/// A whole value, or a part that its expression does not divide further.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub offset: usize,
    pub size: usize,
    pub align: usize,
    pub kind: usize,
    /// Whether some bit patterns are invalid. Floats have none such, so it holds an integer.
    pub has_niche: bool,
    is_enum: bool,
}

impl Field {
    /// The closure is never called. Its result's type is the field's kind.
    pub const fn at<T, Kind>(offset: usize, _: *const T, _: fn(Place<T>) -> Kind) -> Field {
        let (size, has_niche) = (size_of::<T>(), size_of::<Option<T>>() == size_of::<T>());
        let kind = match size_of::<Kind>() {
            // Its tag, or the value that stands for `None`, is an integer.
            OPTION if size <= 8 => INTEGER,
            OPTION => UNKNOWN,
            kind => kind,
        };
        Field { offset, size, align: align_of::<T>(), kind, has_niche, is_enum: false }
    }

    /// For what may be one member of a union, whose other members could be integers.
    pub const fn or_union(self) -> Field {
        Field { kind: if self.kind == FLOAT { UNKNOWN } else { self.kind }, ..self }
    }

    pub(super) const fn holds_an_integer(&self) -> bool {
        matches!(self.kind, INTEGER | SHORT_SIGNED) || self.size <= 2 || self.has_niche
    }

    /// For the whole of what may be a union, of which `member` is written. Other members may fill the rest.
    pub const fn beyond(self, member: Field) -> Field {
        Field { size: if member.size < self.size { self.size } else { 0 }, ..self }
    }

    /// For a value that is written as an enum's variant is.
    pub const fn or_enum(self) -> Field {
        Field { is_enum: self.has_niche, ..self }
    }

    /// False if it could well be a packed struct with a field out of place, or hold one.
    pub(super) const fn is_naturally_aligned(&self) -> bool {
        self.kind != UNKNOWN
            || self.size == self.align
            || self.size == 2 && self.offset.is_multiple_of(2)
            || self.is_enum && self.size <= 8
    }
}

/// A field of type `T`. Method lookup prefers [`Known`] to [`Other`], where there is one for `T`.
pub struct Place<T>(PhantomData<T>);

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
known!(INTEGER, INTEGER: <T> [*const T] <T> [*mut T]);
impl<T, const KIND: usize> Known<KIND> for Place<MaybeUninit<T>> where Place<T>: Known<KIND> {}
impl<T> Known<OPTION> for Place<Option<T>> {}

/// The [`Field`] at a path such as `.a[1]` in a type. With no path it is the whole.
#[macro_export]
#[doc(hidden)]
macro_rules! field {
    ($type:ty; $($path:tt)*) => {{
        use $crate::platform::gate::field::{Field as CpuguardField, Known as _, Other as _};
        let cpuguard_room = ::core::mem::MaybeUninit::<$type>::uninit();
        let cpuguard_start = cpuguard_room.as_ptr();
        // SAFETY: nothing is read, and the field is within the value.
        unsafe {
            let cpuguard_field = &raw const (*cpuguard_start) $($path)*;
            CpuguardField::at(cpuguard_field.byte_offset_from(cpuguard_start) as usize, cpuguard_field, |cpuguard_place| {
                (&cpuguard_place).kind()
            })
        }
    }};
}
