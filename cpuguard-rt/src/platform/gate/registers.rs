//! Works out where each calling convention returns an `or_return` value, or that this cannot be known.

use super::field::{FLOAT, Field, INTEGER, SHORT_SIGNED, UNKNOWN};

/// Where in the value the gate takes each register from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub in_memory: bool,
    /// On x86-64, the offset for `rax`. The second word also goes in `rdx`.
    pub integer: usize,
    /// On x86-64, the offset for `xmm0`; the second word also goes in `xmm1`. On AArch64, the step
    /// from `v0` to `v1` and onwards.
    pub float: usize,
    /// The size of a value whose sign must be extended, or 0.
    pub signed_size: usize,
    /// Apple's callers rely on the extension of a small result, and only the compiler knows an
    /// enum's sign. That takes it one plain load.
    pub by_compiler: bool,
}

#[derive(Clone, Copy)]
pub enum Convention {
    SystemV,
    Windows,
    Aarch64,
}

const WRITE_IT_OUT: &str = "cannot tell which registers this value is returned in; write it as \
    `Name { field: value, ... }` with every field, down to numbers, pointers and plain enums, or \
    return it through a pointer argument";
const MAY_BE_A_VECTOR: &str = "a SIMD vector, or a type that is aligned like one, cannot be \
    returned on a CPU that may lack its register; return it through a pointer argument";

/// What a value's fields show, leaving out those of no size.
struct Contents {
    count: usize,
    is_packed: bool,
    may_be_packed: bool,
    has_integer: bool,
    has_unknown: bool,
    /// Of the first eight bytes.
    starts_with_integer: bool,
    starts_with_floats: bool,
    float_bytes: usize,
    /// The sizes of the floats, as a mask: 4, 8 or both.
    float_sizes: usize,
}

const fn contents(mut fields: &[Field]) -> Contents {
    let mut found = Contents {
        count: 0,
        is_packed: false,
        may_be_packed: false,
        has_integer: false,
        has_unknown: false,
        starts_with_integer: false,
        starts_with_floats: true,
        float_bytes: 0,
        float_sizes: 0,
    };
    while let [field, others @ ..] = fields {
        fields = others;
        if field.size == 0 {
            continue;
        }
        found.count += 1;
        found.is_packed |= field.offset % field.align != 0;
        found.may_be_packed |= !field.is_naturally_aligned();
        found.has_integer |= field.holds_an_integer();
        found.has_unknown |= field.kind == UNKNOWN;
        if field.kind == FLOAT {
            found.float_bytes += field.size;
            found.float_sizes |= field.align;
        }
        if field.offset < 8 {
            let is_all_there = field.kind != UNKNOWN || field.offset + field.size <= 8;
            found.starts_with_integer |= field.holds_an_integer() && is_all_there;
            found.starts_with_floats &= field.kind == FLOAT;
        }
    }
    found
}

impl Convention {
    /// `fields` is empty if the value is not written out.
    pub const fn plan(self, whole: Field, fields: &[Field]) -> Result<Plan, &'static str> {
        let found =
            contents(if fields.is_empty() { core::slice::from_ref(&whole) } else { fields });
        let direct = Plan {
            in_memory: false,
            integer: 0,
            float: 0,
            signed_size: if whole.kind == SHORT_SIGNED { whole.size } else { 0 },
            by_compiler: cfg!(target_vendor = "apple") && whole.kind == UNKNOWN && whole.size <= 2,
        };
        let in_memory = Plan { in_memory: true, ..direct };
        let may_be_vector = found.count == 1 && whole.align >= 16 && whole.size <= 64;
        match (self, whole.size) {
            (_, 17..) if may_be_vector && whole.align > 16 => Err(MAY_BE_A_VECTOR),
            (Convention::SystemV | Convention::Windows, 17..) => Ok(in_memory),

            (Convention::Windows, 0 | 1 | 2 | 4 | 8) => Ok(direct),
            // rustc returns a 128-bit integer in `xmm0`, and a struct that holds one in memory.
            (Convention::Windows, _) if whole.kind == INTEGER && whole.align == 16 => Ok(direct),
            (Convention::Windows, _) if may_be_vector => Err(MAY_BE_A_VECTOR),
            (Convention::Windows, _) => Ok(in_memory),

            (Convention::SystemV, _) if found.is_packed => Ok(in_memory),
            (Convention::SystemV, _) if found.may_be_packed => Err(WRITE_IT_OUT),
            (Convention::SystemV, ..=8) => Ok(direct),
            // A word goes in a vector register if it holds only floats, and else in an integer one.
            (Convention::SystemV, _) if found.starts_with_integer => {
                Ok(Plan { float: 8, ..direct })
            }
            (Convention::SystemV, _) if found.starts_with_floats => {
                Ok(Plan { integer: 8, ..direct })
            }
            (Convention::SystemV, _) => Err(WRITE_IT_OUT),

            // Up to four floats or vectors of one size go in a register each. Anything else goes in
            // `x0` and `x1` if it fits. The gate fills both kinds, so a small value needs only the step.
            (Convention::Aarch64, ..=8) => Ok(Plan { float: 4, ..direct }),
            (Convention::Aarch64, ..=16) if found.has_integer => Ok(direct),
            (Convention::Aarch64, ..=16) if found.float_sizes != 0 => {
                Ok(Plan { float: if found.float_sizes == 8 { 8 } else { 4 }, ..direct })
            }
            (Convention::Aarch64, ..=16) => Err(WRITE_IT_OUT),
            (Convention::Aarch64, _) if found.has_integer => Ok(in_memory),
            (Convention::Aarch64, 24 | 32) if found.has_unknown => Err(WRITE_IT_OUT),
            (Convention::Aarch64, 48 | 64) if found.has_unknown && whole.align >= 16 => {
                Err(WRITE_IT_OUT)
            }
            (Convention::Aarch64, 24 | 32)
                if found.float_sizes == 8 && found.float_bytes == whole.size =>
            {
                Ok(Plan { float: 8, ..direct })
            }
            (Convention::Aarch64, _) => Ok(in_memory),
        }
    }
}
