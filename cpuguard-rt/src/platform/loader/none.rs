//! For systems where a library cannot rewrite its own tables. On macOS they are signed code.

use core::ffi::CStr;

pub fn skip_constructors() {}

pub fn redirect_exports(_prefixes: &[&[u8]], _to: *const ()) -> bool {
    false
}

pub fn host_symbol(name: &CStr) -> *const () {
    super::os::host_symbol(name)
}
