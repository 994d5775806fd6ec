//! The one place that chooses where the host's answers come from.

#[cfg_attr(all(any(target_arch = "x86", target_arch = "x86_64"), not(miri)), path = "x86.rs")]
#[cfg_attr(all(target_arch = "aarch64", not(miri)), path = "aarch64.rs")]
#[cfg_attr(
    any(miri, not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64"))),
    path = "other.rs"
)]
pub mod arch;

#[cfg_attr(target_vendor = "apple", path = "apple.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(not(any(target_vendor = "apple", windows)), path = "sysfs.rs")]
mod os;

pub use arch::{scalable_vector_bytes, timestamp, topology};
pub use os::vendor;
