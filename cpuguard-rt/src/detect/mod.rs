//! Turns what a CPU or an OS reports into a [`Machine`](crate::Machine).
//!
//! Nothing here asks the real machine, so recorded answers replay on any host.

pub mod darwin;
pub mod hwcap;
pub mod windows;
pub mod x86;
