//! Android.

use core::ffi::{c_char, c_int};

pub use super::linux::*;
use crate::machine::hwcap::on_every_core;

const ANDROID_LOG_ERROR: c_int = 6;

#[link(name = "log")]
unsafe extern "C" {
    fn __android_log_print(
        priority: c_int,
        tag: *const c_char,
        format: *const c_char,
        ...
    ) -> c_int;
}

/// An app's standard error leads nowhere, so the text goes to the log as well.
pub fn report(text: &[u8]) {
    super::unix::write_error(text);
    // The log's formatter cuts a message off at 1 KB.
    for line in text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
        let (tag, format) = (c"cpuguard".as_ptr(), c"%.*s".as_ptr());
        // SAFETY: the format takes a length and that many bytes.
        unsafe {
            __android_log_print(ANDROID_LOG_ERROR, tag, format, line.len() as c_int, line.as_ptr())
        };
    }
}

unsafe extern "C" {
    /// The value is at most 92 bytes long, with its NUL.
    fn __system_property_get(name: *const c_char, value: &mut [u8; 92]) -> c_int;
}

pub fn hwcap() -> u64 {
    let mut chip = [0; 92];
    // SAFETY: the name is terminated.
    unsafe { __system_property_get(c"ro.arch".as_ptr(), &mut chip) };
    on_every_core(super::linux::hwcap(), &chip)
}
