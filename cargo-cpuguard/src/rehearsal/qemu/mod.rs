//! The engine that runs a program under `qemu-user`.

mod cores;
mod emulator;
mod log;

pub use cores::{Core, chosen, levels};
pub use emulator::Emulator;
