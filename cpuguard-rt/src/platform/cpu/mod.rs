//! Asks the live CPU, or the system about it.

#[cfg_attr(guard_cpu = "cpuid", path = "x86.rs")]
#[cfg_attr(guard_cpu = "hwcap", path = "hwcap.rs")]
#[cfg_attr(guard_cpu = "sysctl", path = "apple.rs")]
#[cfg_attr(guard_cpu = "processor-feature", path = "windows.rs")]
#[cfg_attr(guard_cpu = "none", path = "none.rs")]
mod source;
pub use source::{Masks, cached_features, features, identify, masks, passes};

#[cfg(any(guard_cpu = "sysctl", guard_cpu = "processor-feature"))]
mod no_masks;

#[cfg(guard_cpu = "cpuid")]
#[cfg_attr(all(target_arch = "x86_64", guard_os = "linux", target_env = "gnu"), path = "glibc.rs")]
#[cfg_attr(
    not(all(target_arch = "x86_64", guard_os = "linux", target_env = "gnu")),
    path = "no_cache.rs"
)]
mod cpuid_cache;

#[cfg(guard_cpu = "hwcap")]
#[cfg_attr(target_arch = "riscv64", path = "riscv.rs")]
#[cfg_attr(not(target_arch = "riscv64"), path = "no_probe.rs")]
mod beyond_hwcap;

#[cfg_attr(
    all(target_arch = "x86_64", any(guard_os = "linux", guard_os = "android")),
    path = "amx_linux.rs"
)]
#[cfg_attr(
    not(all(target_arch = "x86_64", any(guard_os = "linux", guard_os = "android"))),
    path = "amx_free.rs"
)]
pub mod amx;
