//! Works out which registers an `or_return` value goes in on x86-64, or that this cannot be known.
//!
//! Rust can tell the size and alignment of any type, but not what is inside it. So only the fields
//! that the value's expression writes out are known, and nothing is assumed of the rest.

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

/// Where the gate takes each register from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub in_memory: bool,
    /// The offsets for `rax` and `xmm0`. The second word also goes in `rdx` and `xmm1`.
    pub integer: usize,
    pub float: usize,
    /// The size of a value whose sign must be extended, or 0.
    pub signed_size: usize,
}

#[derive(Clone, Copy)]
pub enum Convention {
    SystemV,
    Windows,
}

const WRITE_IT_OUT: &str = "cannot tell which registers this value is returned in; write it as \
    `Name { field: value, ... }` with every field, down to numbers, pointers and plain enums, or \
    return it through a pointer argument";
const MAY_BE_A_VECTOR: &str = "a SIMD vector, or a type that is aligned like one, cannot be \
    returned on a CPU that may lack its register; return it through a pointer argument";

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

    /// False if it could well be a packed struct, or hold one.
    const fn is_naturally_aligned(&self) -> bool {
        self.kind != UNKNOWN
            || self.size <= 2
            || self.size == self.align
            || self.has_niche && self.align >= 4
    }
}

impl Convention {
    /// `fields` is empty if the value is not written out.
    pub const fn plan(self, whole: Field, fields: &[Field]) -> Result<Plan, &'static str> {
        let signed_size = if whole.kind == SHORT_SIGNED { whole.size } else { 0 };
        let direct = Plan { in_memory: false, integer: 0, float: 0, signed_size };
        let in_memory = Plan { in_memory: true, ..direct };
        let mut rest = if fields.is_empty() { core::slice::from_ref(&whole) } else { fields };

        let (mut parts, mut is_packed, mut may_be_packed) = (0, false, false);
        let (mut starts_with_integer, mut starts_with_floats) = (false, true);
        while let [field, others @ ..] = rest {
            if field.size > 0 {
                parts += 1;
                is_packed |= field.offset % field.align != 0;
                may_be_packed |= !field.is_naturally_aligned();
            }
            if field.size > 0 && field.offset < 8 {
                let ends_in_first_word = field.offset + field.size <= 8;
                starts_with_integer |= matches!(field.kind, INTEGER | SHORT_SIGNED)
                    || field.size <= 2
                    || field.has_niche && ends_in_first_word;
                starts_with_floats &= field.kind == FLOAT;
            }
            rest = others;
        }

        let may_be_vector = parts == 1 && whole.align >= 16 && whole.size <= 64;
        match (self, whole.size) {
            (_, 17..) if may_be_vector && whole.align > 16 => Err(MAY_BE_A_VECTOR),
            (_, 17..) => Ok(in_memory),
            (Convention::Windows, 0 | 1 | 2 | 4 | 8) => Ok(direct),
            // rustc returns 128-bit integers in `xmm0`, and structs that hold one in memory.
            (Convention::Windows, _) if whole.kind == INTEGER && whole.align == 16 => Ok(direct),
            (Convention::Windows, _) if may_be_vector => Err(MAY_BE_A_VECTOR),
            (Convention::Windows, _) => Ok(in_memory),
            (Convention::SystemV, _) if is_packed => Ok(in_memory),
            (Convention::SystemV, _) if may_be_packed => Err(WRITE_IT_OUT),
            (Convention::SystemV, ..=8) => Ok(direct),
            // A word goes in a vector register if it holds only floats, and else in an integer one.
            (Convention::SystemV, _) if starts_with_integer => Ok(Plan { float: 8, ..direct }),
            (Convention::SystemV, _) if starts_with_floats => Ok(Plan { integer: 8, ..direct }),
            (Convention::SystemV, _) => Err(WRITE_IT_OUT),
        }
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
        $crate::platform::gate::registers::Field::at::<$type, _, _>(
            0 $(+ ::core::mem::offset_of!($type, $($path)+))?,
            |whole| {
                use $crate::platform::gate::registers::{Known as _, Other as _, Place};
                // SAFETY: nothing is read. Before Rust 1.92, naming a union's member is unsafe.
                #[allow(unused_unsafe)]
                let place = Place::of(unsafe { &raw const (*whole) $(. $($path)+)? });
                let kind = (&place).kind();
                (place, kind)
            },
        )
    };
}
