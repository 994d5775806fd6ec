//! What all Unix systems share.

use core::ffi::{CStr, c_int, c_short, c_ulong, c_void};

use crate::text::Text;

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
    fn write(descriptor: c_int, bytes: *const c_void, length: usize) -> isize;
    fn dlsym(handle: isize, name: *const u8) -> *const ();
    fn dlopen(name: usize, flags: c_int) -> usize;
    fn dladdr(address: *const (), found: &mut [usize; 4]) -> c_int;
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
        let written = unsafe { write(2, text.as_ptr().cast(), text.len().min(PIPE_BUF)) };
        text = text.get(written as usize..).filter(|_| written > 0).unwrap_or_default();
    }
}

/// Whether `address` is in the executable or shared library that holds this code.
pub fn is_in_this_file(address: *const ()) -> bool {
    let start_of_file = |address| {
        let mut found = [0; 4];
        // SAFETY: `found` has the layout of `Dl_info`: a name, the file's start, and a symbol's.
        (unsafe { dladdr(address, &mut found) } != 0).then_some(found[1])
    };
    start_of_file(address).is_some_and(|it| start_of_file(is_in_this_file as *const ()) == Some(it))
}

/// Keeps this library loaded whoever closes it, by opening it once more.
pub fn keep_loaded() -> bool {
    const RTLD_LAZY: c_int = 1;
    let mut found = [0; 4];
    // SAFETY: `found` has the layout of `Dl_info`, which starts with the name that the loader knows.
    unsafe { dladdr(keep_loaded as *const (), &mut found) != 0 && dlopen(found[0], RTLD_LAZY) != 0 }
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
