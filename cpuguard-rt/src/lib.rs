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

#[cfg(not(core_object = "this"))]
pub mod sigill;

// Build scripts need no more than the above.
#[cfg(feature = "runtime")]
pub mod requirement;

#[cfg(feature = "runtime")]
pub mod machine;

#[cfg(feature = "runtime")]
pub mod verdict;

#[cfg(feature = "runtime")]
pub mod platform;

#[cfg(feature = "runtime")]
pub mod query;

#[cfg(feature = "runtime")]
pub mod guard;

pub use feature::{Arch, FeatureList, Set, Table};
pub use text::Text;
#[cfg(feature = "runtime")]
pub use {
    machine::Machine,
    requirement::Requirement,
    verdict::{Verdict, judge},
};
