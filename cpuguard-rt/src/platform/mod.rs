//! The one place that chooses a platform. Every choice of a module has the same items.
//!
//! `guard_os` comes from the build script. It is `none` where cpuguard cannot ask the CPU.

use crate::Arch;

pub const ARCH: Arch = Arch::named(env!("CPUGUARD_ARCH"));

#[cfg_attr(guard_os = "linux", path = "os/linux.rs")]
#[cfg_attr(guard_os = "android", path = "os/android.rs")]
#[cfg_attr(guard_os = "apple", path = "os/apple.rs")]
#[cfg_attr(guard_os = "elf", path = "os/other_elf.rs")]
#[cfg_attr(guard_os = "windows", path = "os/windows.rs")]
#[cfg_attr(guard_os = "none", path = "os/none.rs")]
pub mod os;

#[cfg(not(any(guard_os = "windows", guard_os = "none")))]
#[path = "os/unix.rs"]
mod unix;

#[cfg(any(guard_os = "linux", guard_os = "android"))]
#[path = "os/auxv.rs"]
mod auxv;

#[cfg_attr(guard_cpu = "cpuid", path = "cpu/x86.rs")]
#[cfg_attr(guard_cpu = "hwcap", path = "cpu/hwcap.rs")]
#[cfg_attr(guard_cpu = "sysctl", path = "cpu/apple_arm.rs")]
#[cfg_attr(guard_cpu = "processor-feature", path = "cpu/windows_arm.rs")]
#[cfg_attr(guard_cpu = "none", path = "cpu/none.rs")]
pub mod cpu;

#[cfg(guard_cpu = "cpuid")]
#[cfg_attr(
    all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"),
    path = "cpu/glibc.rs"
)]
#[cfg_attr(
    not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")),
    path = "cpu/no_cache.rs"
)]
mod cpuid_cache;

#[cfg(guard_cpu = "hwcap")]
#[cfg_attr(target_arch = "riscv64", path = "cpu/riscv.rs")]
#[cfg_attr(not(target_arch = "riscv64"), path = "cpu/no_probe.rs")]
mod beyond_hwcap;

#[cfg_attr(guard_hook = "elf", path = "hook/elf.rs")]
#[cfg_attr(guard_hook = "elf-list", path = "hook/elf_list.rs")]
#[cfg_attr(guard_hook = "macho", path = "hook/macho.rs")]
#[cfg_attr(guard_hook = "pe", path = "hook/pe.rs")]
#[cfg_attr(guard_hook = "none", path = "hook/none.rs")]
pub mod hook;

#[cfg_attr(any(guard_os = "linux", guard_os = "android"), path = "loader/elf.rs")]
#[cfg_attr(guard_os = "windows", path = "loader/pe.rs")]
#[cfg_attr(
    not(any(guard_os = "linux", guard_os = "android", guard_os = "windows")),
    path = "loader/none.rs"
)]
pub mod loader;

#[cfg_attr(guard_gate = "x86_64", path = "gate/x86_64.rs")]
#[cfg_attr(guard_gate = "aarch64", path = "gate/aarch64.rs")]
#[cfg_attr(guard_gate = "plain", path = "gate/plain.rs")]
pub mod gate;

#[cfg_attr(
    any(guard_os = "linux", guard_os = "android", guard_os = "apple"),
    path = "restart/exec.rs"
)]
#[cfg_attr(guard_os = "windows", path = "restart/windows.rs")]
#[cfg_attr(any(guard_os = "elf", guard_os = "none"), path = "restart/none.rs")]
pub mod restart;

#[cfg_attr(
    all(target_arch = "x86_64", any(guard_os = "linux", guard_os = "android")),
    path = "cpu/amx_linux.rs"
)]
#[cfg_attr(
    not(all(target_arch = "x86_64", any(guard_os = "linux", guard_os = "android"))),
    path = "cpu/amx_free.rs"
)]
pub mod amx;

#[path = "hook/stub.rs"]
mod stub;

/// Whether the loader passes `argc`, `argv` and `envp` to initialisers. musl passes nothing.
#[allow(dead_code, reason = "only Unix systems ask")]
const INITIALISERS_GET_ARGUMENTS: bool = cfg!(any(
    all(target_os = "linux", target_env = "gnu"),
    target_os = "android",
    target_os = "freebsd",
    target_vendor = "apple",
));

/// Whether to use `.preinit_array`, which comes before the constructors of shared libraries.
/// musl skips it, and on Android it comes before the C library is ready.
pub const HAS_PREINIT: bool =
    cfg!(any(all(target_os = "linux", target_env = "gnu"), target_os = "freebsd"));
