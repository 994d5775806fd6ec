//! The inside of `cargo cpuguard`, a library only so that its tests can reach it. Nothing is stable.

#![doc(hidden)]
#![deny(unsafe_code)]

mod audit;
pub mod cli;
mod code;
mod host;
pub mod input;
mod inspect;
mod limit;
mod output;
pub mod pasted;
mod project;
pub mod records;
mod rehearse;
mod symbols;
mod variants;
