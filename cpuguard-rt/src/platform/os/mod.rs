//! The operating system: the process's variables and arguments, standard error, and the exit.

mod arch;
mod function;
pub use {arch::ARCH, function::as_function};

#[cfg_attr(guard_os = "linux", path = "linux.rs")]
#[cfg_attr(guard_os = "android", path = "android.rs")]
#[cfg_attr(guard_os = "apple", path = "apple.rs")]
#[cfg_attr(guard_os = "elf", path = "other_elf.rs")]
#[cfg_attr(guard_os = "windows", path = "windows.rs")]
#[cfg_attr(guard_os = "none", path = "none.rs")]
mod system;
pub use system::*;

#[cfg(guard_os = "android")]
mod linux;

#[cfg(not(any(guard_os = "windows", guard_os = "none")))]
mod unix;
#[cfg(not(any(guard_os = "windows", guard_os = "none")))]
mod unix_process;
#[cfg(not(any(guard_os = "windows", guard_os = "none")))]
pub use {unix::*, unix_process::*};
