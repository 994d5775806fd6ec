//! The inside of `cargo cpuguard`, a library only so that its tests can reach it. Nothing is stable.

#![doc(hidden)]
#![deny(unsafe_code)]

mod analysis;
pub mod binary;
pub mod cli;
mod commands;
pub mod pasted;
mod project;
mod rehearsal;
pub mod release;
mod report;
