//! The internals of [cpuguard](https://docs.rs/cpuguard). Nothing here is stable. Use `cpuguard`.
//!
//! The modules below are in the order in which data flows, and each uses only those before it.
//!
//! Code that [`guard::entry`] reaches runs before `main`, on a CPU that may lack what the program
//! was built for. It must not allocate, panic, use `core::fmt`, or assume that std or the C
//! library's constructors have started.

#![cfg_attr(not(test), no_std)]

pub mod text;

pub mod feature;

pub mod requirement;

pub mod machine;

pub mod verdict;

pub mod platform;

pub mod query;

pub mod guard;

pub use feature::{Arch, FeatureList, Set, Table};
pub use machine::Machine;
pub use requirement::Requirement;
pub use text::Text;
pub use verdict::{Verdict, judge};
