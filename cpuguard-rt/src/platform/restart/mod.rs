//! Starts a program that lies beside this one, in its place.

#[cfg(any(not(core_object = "linked"), test))]
#[cfg_attr(any(guard_os = "linux", guard_os = "android", guard_os = "apple"), path = "exec.rs")]
#[cfg_attr(guard_os = "windows", path = "windows.rs")]
#[cfg_attr(any(guard_os = "elf", guard_os = "none"), path = "none.rs")]
mod system;
#[cfg(any(not(core_object = "linked"), test))]
pub use system::replace;

mod failure;
pub use failure::{Failure, LONGEST_CHAIN};
