//! What a program needs of a machine: from the build's flags and a guard's options to the record.

pub mod record;
mod sets;

// What only constants and build scripts use is left out of the core, which then compiles sooner.
#[cfg(not(core_object = "this"))]
mod declaration;
#[cfg(not(core_object = "this"))]
pub mod options;

#[cfg(not(core_object = "this"))]
pub use declaration::{BuildFlags, Declaration};
pub use sets::Requirement;
