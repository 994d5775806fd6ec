//! The engine that runs a command on the real CPU, with breakpoints where an older one would differ.
//!
//! `obstacle` says why it cannot be used, and `run` makes one run. That starts this program again,
//! which calls `enter` to become the command.

#[cfg_attr(all(target_os = "linux", target_arch = "x86_64"), path = "linux/mod.rs")]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "unsupported.rs")]
mod platform;

pub use platform::{die_of, enter, obstacle, run};

/// The first argument of this program when it is to call `enter`.
pub const ENTER: &str = "--become-the-traced-command";

/// Whose answers the command gets when it asks the CPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Answers {
    Model,
    /// The real CPU's. All else is as with the model, so that tracing itself is never blamed on it.
    Real,
}
