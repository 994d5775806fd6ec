//! What all Unix systems share.

use core::ffi::{CStr, c_int, c_short, c_ulong};

use super::{INITIALISERS_GET_ARGUMENTS, os};
use crate::Text;

/// A null-terminated array of C strings, or null.
pub type Strings = *const *const u8;

#[repr(C)]
struct Poll {
    descriptor: c_int,
    events: c_short,
    happened: c_short,
}

unsafe extern "C" {
    fn poll(descriptors: *mut Poll, count: c_ulong, milliseconds: c_int) -> c_int;
    fn write(descriptor: c_int, bytes: *const u8, length: usize) -> isize;
    fn dlsym(handle: isize, name: *const u8) -> *const ();
    safe fn _exit(code: c_int) -> !;
}

pub struct Process {
    pub environment: Strings,
    /// Null if the loader did not pass them.
    arguments: Strings,
}

impl Process {
    /// # Safety
    /// The arguments are the second and third that the loader gave an initialiser.
    pub unsafe fn starting(argv: *const (), envp: *const ()) -> Option<Process> {
        // glibc has yet to set `environ` when it runs `.preinit_array`.
        Some(match INITIALISERS_GET_ARGUMENTS {
            true => Process { environment: envp.cast(), arguments: argv.cast() },
            false => Process::running(),
        })
    }

    pub fn running() -> Process {
        Process { environment: os::environment(), arguments: core::ptr::null() }
    }

    /// Only for the hook of an executable.
    pub fn arguments(&self) -> Option<Strings> {
        if !self.arguments.is_null() {
            return Some(self.arguments);
        }
        // The kernel puts the count, the arguments and a null just below the first environment,
        // above every stack frame. An environment that is anywhere else has been replaced.
        if self.environment.addr() < core::ptr::from_ref(self).addr() {
            return None;
        }
        // SAFETY: the walk ends at the count, which is smaller than any address.
        unsafe {
            let end = self.environment.sub(1);
            (0..).find(|&count| (*end.sub(count + 1)).addr() == count).map(|count| end.sub(count))
        }
    }

    /// What follows `prefix` in the first entry of the environment where that is `wanted`.
    #[inline(always)]
    fn after(
        &self,
        prefix: impl Iterator<Item = u8> + Clone,
        wanted: impl Fn(*const u8) -> bool,
    ) -> Option<*const u8> {
        let mut entries = self.environment;
        // SAFETY: the array ends in null. Each string ends in NUL, which no prefix contains, so
        // a comparison stops there at the latest.
        unsafe {
            while !entries.is_null() && !(*entries).is_null() {
                let mut at = *entries;
                if prefix.clone().all(|byte| (*at == byte, at = at.add(1)).0) && wanted(at) {
                    return Some(at);
                }
                entries = entries.add(1);
            }
        }
        None
    }

    /// False if neither `CPUGUARD_IGNORE` nor `CPUGUARD_SIMULATE` is set.
    #[inline(always)]
    pub fn may_have_variables(&self) -> bool {
        // The name is a number in the code, so that a pass touches no page of read-only data.
        let name = u64::from_le_bytes(*b"CPUGUARD");
        // SAFETY: each byte is read only if the one before is not the string's end.
        let is_override = |rest: *const u8| unsafe {
            *rest != 0 && *rest.add(1) != 0 && matches!(*rest.add(2), b'G' | b'I')
        };
        self.after((0..8).map(|at| (name >> (8 * at)) as u8), is_override).is_some()
    }

    /// Copies what fits of a variable, and returns its whole length.
    pub fn variable(&self, name: &CStr, buffer: &mut [u8]) -> usize {
        let value = self.after(name.to_bytes().iter().copied().chain([b'=']), |_| true);
        // SAFETY: the value is the end of a C string in the environment.
        unsafe { copy_string(value.unwrap_or_default(), buffer) }
    }
}

/// Copies what fits, and returns the whole length.
///
/// # Safety
/// `string` is null or ends in NUL.
pub unsafe fn copy_string(mut string: *const u8, buffer: &mut [u8]) -> usize {
    let mut copy = Text::new(buffer);
    // SAFETY: it stops at the NUL.
    unsafe {
        while !string.is_null() && *string != 0 {
            copy.byte(*string);
            string = string.add(1);
        }
    }
    copy.length()
}

/// Writes to standard error, unless that would block for long or raise SIGPIPE.
#[inline(never)]
pub fn write_error(mut text: &[u8]) {
    const WRITABLE: c_short = 0x4;
    const BROKEN: c_short = 0x8 | 0x10;
    /// A pipe that polls as writable takes this much without blocking.
    const PIPE_BUF: usize = if cfg!(target_os = "linux") { 4096 } else { 512 };
    while !text.is_empty() {
        let mut error = Poll { descriptor: 2, events: WRITABLE, happened: 0 };
        // SAFETY: it is one valid entry.
        if unsafe { poll(&mut error, 1, 1000) } == 0 || error.happened & BROKEN != 0 {
            return;
        }
        // SAFETY: the length is within the slice.
        let written = unsafe { write(2, text.as_ptr(), text.len().min(PIPE_BUF)) };
        text = text.get(written as usize..).filter(|_| written > 0).unwrap_or_default();
    }
}

/// Reports and exits. Exit handlers do not run, as they too were built for the other CPU.
pub fn fail(text: &[u8], code: i32) -> ! {
    os::report(text);
    _exit(code)
}

/// The address of a symbol of the program or of a library that it has loaded, or null.
pub fn host_symbol(name: &CStr) -> *const () {
    const RTLD_DEFAULT: isize = match cfg!(target_os = "android") {
        true => -(cfg!(target_pointer_width = "32") as isize),
        false => -2 * !cfg!(target_os = "linux") as isize,
    };
    // SAFETY: the name is terminated.
    unsafe { dlsym(RTLD_DEFAULT, name.as_ptr().cast()) }
}
