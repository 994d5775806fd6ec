//! Runs a command as older CPUs would, and says how each run ended.
//!
//! [`subject`] is what is run, and [`models`] are the CPUs. The two engines, [`native`] and
//! [`qemu`], each give an [`outcome`]. [`trial`] says what that means, and [`plan`] chooses the runs.

mod cache;
mod engine;
mod models;
mod module;
pub mod native;
#[allow(dead_code, reason = "only the native engine uses all of it")]
pub mod outcome;
#[allow(dead_code, reason = "only the native engine uses all of it")]
mod place;
pub mod plan;
mod qemu;
pub mod subject;
pub mod trial;
pub mod violations;
