//! What the Linux kernel tells a process, on Android too.

use core::ffi::c_ulong;

use super::unix::Strings;

const AT_PHDR: c_ulong = 3;
const AT_BASE: c_ulong = 7;
const AT_EXECFN: c_ulong = 31;
const AT_SECURE: c_ulong = 23;

/// The start of an ELF header, for either word size.
#[repr(C)]
pub struct Header {
    identity: [u8; 24],
    entry: usize,
    program_headers: usize,
}

unsafe extern "C" {
    pub safe fn getauxval(key: c_ulong) -> c_ulong;
    fn readlink(link: *const core::ffi::c_char, path: *mut u8, size: usize) -> isize;
    static mut environ: Strings;
    /// The linker defines it in each executable and shared object, for that file alone.
    safe static __ehdr_start: Header;
}

pub fn environment() -> Strings {
    // SAFETY: whoever changes the environment must make sure that no thread is reading it.
    unsafe { environ }
}

pub fn is_privileged() -> bool {
    getauxval(AT_SECURE) != 0
}

/// Whether this code is part of the program, and not of a shared library.
pub fn is_executable() -> bool {
    (&raw const __ehdr_start).addr() + __ehdr_start.program_headers == getauxval(AT_PHDR) as usize
}

/// Writes the path that was given to `execve` into a buffer of zeros.
pub fn started_as(path: &mut [u8; 4096]) {
    // SAFETY: the kernel passes a C string, and the C library gives null without one.
    unsafe { super::unix::copy_string(getauxval(AT_EXECFN) as *const u8, &mut path[..4095]) };
}

/// Writes the real path of the program into a buffer of zeros, if `/proc` is there to tell it.
pub fn own_file(path: &mut [u8; 4096]) -> bool {
    // With no interpreter, the process may be the loader itself, as in `ld.so program`.
    // SAFETY: the name is terminated, and the size is within the buffer.
    getauxval(AT_BASE) != 0
        && unsafe { readlink(c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len() - 1) > 0 }
}

pub fn xcr0(reported: u32) -> u32 {
    reported
}

pub fn translator() -> Option<crate::machine::Translator> {
    None
}
