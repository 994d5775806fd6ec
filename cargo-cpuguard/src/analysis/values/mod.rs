//! Runs functions on the baseline machine, with all else unknown, and follows the CPU's answers.
//!
//! [`value`] is what is known of a number, and [`state`] is all of them at one point. [`run`] takes
//! a state through one function and into the callees that matter. [`answers`] has [`examine`] do
//! that for each function that an answer reaches, until the [`variables`] no longer change.

pub mod answers;
mod calls;
mod cpu;
mod examine;
mod inputs;
mod memory;
pub mod notes;
mod places;
mod run;
mod setting;
mod state;
mod told;
mod value;
mod variables;

pub use cpu::Cpu;
pub use told::Told;
