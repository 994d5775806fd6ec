//! What cpuguard knows about each feature: one table per architecture, one row per feature.

mod arch;
mod list;
pub mod names;
pub mod probe;
mod set;
mod table;

pub mod aarch64;
pub mod powerpc;
pub mod riscv;
pub mod x86;

pub use arch::Arch;
pub use list::{FeatureList, UnknownWord, next_word};
pub use set::{Set, SharedSet};
pub use table::Table;
