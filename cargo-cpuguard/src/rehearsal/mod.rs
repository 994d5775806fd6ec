//! Runs a program on emulated CPUs, and says how each run ended.

mod crash;
pub mod emulator;
pub mod models;
pub mod program;
pub mod trial;
