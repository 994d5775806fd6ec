//! macOS and Apple's other systems.

use core::ffi::c_int;

use super::unix::Strings;
pub use super::unix::write_error as report;
use crate::machine::Translator;

const MH_EXECUTE: u32 = 2;

unsafe extern "C" {
    safe fn _NSGetEnviron() -> *const Strings;
    fn _NSGetExecutablePath(path: *mut u8, size: &mut u32) -> c_int;
    fn realpath(path: *const u8, resolved: *mut u8) -> *const u8;
    safe fn issetugid() -> c_int;
    fn sysctlbyname(
        name: *const u8,
        old: *mut u8,
        length: &mut usize,
        new: usize,
        _: usize,
    ) -> c_int;
    /// The Mach-O header of this file: magic, CPU type, subtype and file type.
    safe static __dso_handle: [u32; 4];
}

pub fn environment() -> Strings {
    // SAFETY: it points to `environ`, which no thread may change while another reads it.
    unsafe { *_NSGetEnviron() }
}

/// These systems have no harmless way to ask, so an entry is believed, as `getenv` believes it.
pub fn is_readable(_entry: *const u8) -> bool {
    true
}

pub fn is_privileged() -> bool {
    issetugid() != 0
}

pub fn is_executable() -> bool {
    __dso_handle[3] == MH_EXECUTE
}

/// Writes the path that was given to `execve` into a buffer of zeros.
pub fn started_as(path: &mut [u8; 4096]) {
    // SAFETY: the size is the buffer's.
    unsafe { _NSGetExecutablePath(path.as_mut_ptr(), &mut 4096) };
}

/// Writes the real path of the program. For a script, macOS names the interpreter.
pub fn own_file(started_as: &[u8; 4096], path: &mut [u8; 4096]) -> bool {
    // SAFETY: the name ends in the buffer's zeros, and `path` has room for any.
    !unsafe { realpath(started_as.as_ptr(), path.as_mut_ptr()) }.is_null()
}

/// Fills `value` from the key `name`, which ends in NUL. False if there is no such key.
pub fn sysctl_bytes(name: &[u8], value: &mut [u8]) -> bool {
    let mut length = value.len();
    // SAFETY: the name is terminated, the length is the buffer's, and nothing is being set.
    name.last() == Some(&0)
        && unsafe { sysctlbyname(name.as_ptr(), value.as_mut_ptr(), &mut length, 0, 0) } == 0
}

/// A key of 32 or 64 bits.
pub fn sysctl(name: &[u8]) -> Option<u64> {
    let mut value = [0; 8];
    sysctl_bytes(name, &mut value).then(|| u64::from_le_bytes(value))
}

pub fn xcr0(reported: u32) -> u32 {
    crate::machine::apple::xcr0(reported, sysctl)
}

pub fn translator() -> Option<Translator> {
    (sysctl(b"sysctl.proc_translated\0") == Some(1)).then_some(Translator::Rosetta)
}
