//! The exported symbol of a guarded function, which either enters it or returns a constant.

pub mod field;
pub mod registers;
pub mod returned;

#[cfg_attr(guard_gate = "plain", path = "plain.rs")]
#[cfg_attr(not(guard_gate = "plain"), path = "assembly.rs")]
mod shell;
pub use shell::{Plan, plan};

#[cfg(guard_gate = "aarch64")]
mod aarch64;
#[cfg(guard_gate = "x86_64")]
mod x86_64;
