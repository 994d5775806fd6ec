//! The inside of `cargo cpuguard`, a library only so that its tests can reach it. Nothing is stable.

#![doc(hidden)]
#![deny(unsafe_code)]

pub mod cli;
mod host;
pub mod input;
mod inspect;
mod output;
pub mod pasted;
pub mod records;
