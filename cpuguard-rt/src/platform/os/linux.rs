//! Linux, and what Android shares with it.

use core::ffi::{c_char, c_int, c_long, c_ulong, c_void};

use super::arch::ARCH;
use super::unix::{Strings, copy_string};
use crate::feature::Arch;
use crate::machine::Translator;
use crate::text::{same, split, until};

#[allow(unused_imports, reason = "Android has its own")]
pub use super::unix::write_error as report;

const AT_PHDR: c_ulong = 3;
const AT_PHENT: c_ulong = 4;
const AT_PHNUM: c_ulong = 5;
const AT_BASE: c_ulong = 7;
const AT_SECURE: c_ulong = 23;
const AT_RANDOM: c_ulong = 25;
const AT_EXECFN: c_ulong = 31;

/// The numbers of `futex`, for which C libraries have no function, and of `memfd_create`, for
/// which old ones have none.
const CALLS: (c_long, c_long) = match ARCH {
    Arch::X86_64 => (202, 319),
    Arch::X86 => (240, 356),
    Arch::Powerpc64 => (221, 360),
    _ => (98, 279),
};

/// An ELF header, for either word size.
#[repr(C)]
struct Header {
    identity: [u8; 24],
    entry: usize,
    program_headers: usize,
    section_headers: usize,
    counts: [u8; 16],
}

unsafe extern "C" {
    pub safe fn getauxval(key: c_ulong) -> c_ulong;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn close(descriptor: c_int) -> c_int;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn read(descriptor: c_int, bytes: *mut c_void, length: usize) -> isize;
    fn readlink(link: *const c_char, path: *mut u8, size: usize) -> isize;
    fn realpath(path: *const u8, resolved: *mut u8) -> *const u8;
    static mut environ: Strings;
    /// The linker defines it in each executable and shared object, for that file alone.
    safe static __ehdr_start: Header;
}

pub fn environment() -> Strings {
    // SAFETY: it is one aligned word, which `setenv` replaces whole.
    unsafe { (&raw const environ).read_volatile() }
}

/// Whether the first byte of an entry of the environment can be read.
pub fn is_readable(entry: *const u8) -> bool {
    const FUTEX_WAKE: usize = 1;
    // The kernel puts the strings that a process starts with between these two.
    let is_inherited =
        (getauxval(AT_RANDOM)..getauxval(AT_EXECFN)).contains(&(entry.addr() as c_ulong));
    // SAFETY: the call only looks the page up, and fails if it cannot. Nobody waits on a string.
    is_inherited || unsafe { syscall(CALLS.0, entry.addr() & !3, FUTEX_WAKE, 0usize) } >= 0
}

/// A new, empty file in memory, or -1.
pub fn memory_file() -> c_int {
    const MFD_CLOEXEC: usize = 1;
    // SAFETY: the name is terminated.
    unsafe { syscall(CALLS.1, c"cpuguard".as_ptr(), MFD_CLOEXEC) as c_int }
}

/// Whether the program is set-uid or set-gid, or has capabilities.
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
    unsafe { copy_string(getauxval(AT_EXECFN) as *const u8, &mut path[..4095]) };
}

/// Writes the real path of the program into a buffer of zeros. False if it has none, or if that
/// cannot be found.
///
/// Neither source can be taken on trust. `/proc` names the loader after `ld.so program`, and
/// `started_as` names the script when the program is its interpreter.
pub fn own_file(started_as: &[u8; 4096], path: &mut [u8; 4096]) -> bool {
    /// What Linux adds for a file in no folder: one that was removed, or made in memory.
    const NAMELESS: &[u8] = b" (deleted)";
    // SAFETY: the name is terminated, and the size leaves the buffer's last zero alone.
    if unsafe { readlink(c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len() - 1) } > 0 {
        let name = until(path, 0).0;
        if same(split(name, name.len().wrapping_sub(NAMELESS.len())).1, NAMELESS) {
            return false;
        }
        // The kernel loads a program's interpreter itself, unless that was the program it started.
        if getauxval(AT_BASE) != 0 || !names_an_interpreter() {
            return true;
        }
    }
    path.fill(0);
    // SAFETY: the name is terminated, and `path` has room for any.
    !unsafe { realpath(started_as.as_ptr(), path.as_mut_ptr()) }.is_null() && is_this_program(path)
}

fn names_an_interpreter() -> bool {
    const PT_INTERP: u32 = 3;
    let segment = |at| (getauxval(AT_PHDR) + at * getauxval(AT_PHENT)) as *const u32;
    // SAFETY: these are the program's headers, each of which starts with its type.
    (0..getauxval(AT_PHNUM)).any(|at| unsafe { *segment(at) } == PT_INTERP)
}

/// Whether the file starts with this program's ELF header.
fn is_this_program(path: &[u8; 4096]) -> bool {
    const READ_ONLY_WITHOUT_WAITING: c_int = 0o4000;
    let mut start = [0; size_of::<Header>()];
    // SAFETY: the path ends in the buffer's zeros, the length is that of `start`, and the header
    // is plain bytes.
    unsafe {
        let file = open(path.as_ptr().cast(), READ_ONLY_WITHOUT_WAITING);
        file >= 0 && {
            read(file, start.as_mut_ptr().cast(), start.len());
            close(file);
            same(&start, &*(&raw const __ehdr_start).cast::<[u8; size_of::<Header>()]>())
        }
    }
}

/// `AT_HWCAP`
pub fn hwcap() -> u64 {
    getauxval(16) as _
}

pub fn xcr0(reported: u32) -> u32 {
    reported
}

pub fn translator() -> Option<Translator> {
    None
}
