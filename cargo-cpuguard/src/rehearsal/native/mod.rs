//! The engine that runs a command on the real CPU, with breakpoints where an older one would differ.
//!
//! `obstacle` says why it cannot be used, and `run` makes one run. That starts this program again,
//! which calls `enter` to become the command.

#[cfg_attr(all(target_os = "linux", target_arch = "x86_64"), path = "linux/mod.rs")]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "unsupported.rs")]
mod platform;
mod request;

pub use platform::{die_of, enter, obstacle, run};
pub use request::{Answers, ENTER};
