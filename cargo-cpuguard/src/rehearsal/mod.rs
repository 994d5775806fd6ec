//! Runs a program on an emulated CPU, and says how it ended.

pub mod crash;
pub mod emulator;
pub mod models;
