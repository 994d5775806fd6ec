//! The exported symbol of a guarded function, which either enters it or returns a constant.

#[cfg_attr(guard_gate = "x86_64", path = "x86_64.rs")]
#[cfg_attr(guard_gate = "aarch64", path = "aarch64.rs")]
#[cfg_attr(guard_gate = "plain", path = "plain.rs")]
mod chosen;
pub use chosen::*;

#[cfg(not(guard_gate = "plain"))]
mod message;
pub mod registers;
pub mod returned;
