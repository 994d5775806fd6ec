//! A machine as a value, and the decoders that make one from what a CPU or an OS reports.
//!
//! Nothing here asks the real machine, so recorded answers replay on any host.

pub mod apple;
pub mod hwcap;
mod value;
pub mod windows;
pub mod x86;

pub use value::{Label, Machine, Translator};
