//! How calls use registers.

use super::step::{Register, STACK_POINTER};
use crate::binary::image::Image;

pub struct Convention {
    pub arguments: &'static [Register],
    pub results: [Register; 2],
    /// A bit for each register that a call leaves as it was.
    pub preserved: u64,
    /// The bytes that a call pushes.
    pub pushed: u64,
    /// Whether a callee may write to its caller's frame without being given a pointer.
    pub returns_on_stack: bool,
}

const STACK: u64 = 1 << STACK_POINTER;

pub const SYSTEM_V: Convention = Convention {
    arguments: &[7, 6, 2, 1, 8, 9],
    results: [0, 2],
    preserved: STACK | 0xf028,
    pushed: 8,
    returns_on_stack: false,
};
const WINDOWS: Convention =
    Convention { arguments: &[1, 2, 8, 9], preserved: STACK | 0xf0e8, ..SYSTEM_V };
const ARM: Convention = Convention {
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7, 8],
    results: [0, 1],
    preserved: STACK | 0x3ff8_0000,
    pushed: 0,
    returns_on_stack: false,
};
// Go's are in its `cmd/compile/abi-internal.md`. Its assembly takes and gives all on the stack.
const GO_X86: Convention = Convention {
    arguments: &[0, 3, 1, 7, 6, 8, 9, 10, 11],
    results: [0, 3],
    preserved: STACK,
    pushed: 8,
    returns_on_stack: true,
};
const GO_ARM: Convention = Convention { preserved: STACK, returns_on_stack: true, ..ARM };

impl Convention {
    pub fn of(image: &Image) -> &'static Convention {
        match (image.arch.is_x86(), image.is_go) {
            (true, true) => &GO_X86,
            (true, false) if image.is_windows => &WINDOWS,
            (true, false) => &SYSTEM_V,
            (false, true) => &GO_ARM,
            (false, false) => &ARM,
        }
    }
}
