//! The internals of [cpuguard](https://docs.rs/cpuguard): feature tables, detection, the verdict,
//! the message, the record and the start-up hooks. Nothing here is stable. Use `cpuguard`.
//!
//! Code that [`entry`] reaches runs before `main`, on a CPU that may lack what the program was
//! built for. It must not allocate, panic, use `core::fmt`, read files, or assume that std or
//! the C library's constructors have started.

#![cfg_attr(not(test), no_std)]

mod arch;
pub mod detect;
pub mod entry;
pub mod fallback;
pub mod guard;
pub mod hint;
pub mod library;
pub mod machine;
pub mod message;
pub mod platform;
pub mod query;
pub mod record;
mod set;
pub mod spec;
pub mod table;
pub mod text;
pub mod tier;
pub mod variables;
pub mod verdict;

// What only constants and build scripts use is left out of the core, which then compiles sooner.
#[cfg(not(core_object = "this"))]
pub mod options;
#[cfg(not(core_object = "this"))]
pub mod requirement;
#[cfg(not(core_object = "this"))]
pub mod returned;
#[cfg(not(core_object = "this"))]
pub mod sigill;
#[cfg(not(core_object = "this"))]
pub use requirement::{Build, Requirement, Site};

pub use arch::Arch;
pub use guard::Guard;
pub use machine::Machine;
pub use set::Set;
pub use spec::Spec;
pub use table::Table;
pub use text::Text;
pub use verdict::{Needs, Verdict, judge};
