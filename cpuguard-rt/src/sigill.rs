//! Explains a build script's own illegal instruction.
//!
//! Without `--target`, Cargo compiles build scripts with the user's flags too, and the build
//! machine may lack what those enable. This crate's build script shares this file.

use core::ffi::{c_int, c_void};

const SIGILL: c_int = 4;
const ADVICE: &str = "\
error: the build's flags enable CPU features that this machine lacks, and Cargo has applied them to
build scripts, which must run here. Pass `--target` (`cargo build --target <triple>`, with the
`host` that `rustc -vV` prints), and Cargo will apply them to the program alone.
";

unsafe extern "C" {
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    #[cfg_attr(windows, link_name = "_write")]
    fn write(descriptor: c_int, bytes: *const c_void, length: usize) -> isize;
    safe fn _exit(code: c_int) -> !;
}

extern "C" fn advise(_: c_int) {
    // SAFETY: the pointer and the length are those of one string.
    unsafe { write(2, ADVICE.as_ptr().cast(), ADVICE.len()) };
    _exit(1)
}

/// Call it first in `main`. It and its handler are too plain to hold an optional instruction.
#[inline]
pub fn explain_illegal_instructions() {
    // SAFETY: the handler calls only async-signal-safe functions.
    unsafe { signal(SIGILL, advise) };
}
