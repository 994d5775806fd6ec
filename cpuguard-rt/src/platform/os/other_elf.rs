//! The BSDs and illumos.

use core::ffi::c_int;

use super::unix::Strings;
pub use super::unix::write_error as report;

unsafe extern "C" {
    static mut environ: Strings;
    safe fn issetugid() -> c_int;
}

pub fn environment() -> Strings {
    // SAFETY: whoever changes the environment must make sure that no thread is reading it.
    unsafe { environ }
}

/// These systems have no harmless way to ask, so an entry is believed, as `getenv` believes it.
pub fn is_readable(_entry: *const u8) -> bool {
    true
}

pub fn is_privileged() -> bool {
    issetugid() != 0
}

/// These systems share no way to tell, so only a guard in a binary crate exits.
pub fn is_executable() -> bool {
    false
}

pub fn xcr0(reported: u32) -> u32 {
    reported
}

pub fn translator() -> Option<crate::machine::Translator> {
    None
}
