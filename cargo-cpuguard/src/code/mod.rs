//! Reads machine code, and works out which features it uses with no CPU check on the way.
//!
//! [`image`] and [`decode`] hide the file format and the architecture. [`program`] finds every
//! function and what it refers to, [`checks`] finds the branches that depend on the CPU, and
//! [`classify`] searches the graph. `docs/audit.md` gives the rules.

mod body;
mod checks;
pub mod classify;
pub mod decode;
mod doubt;
mod graph;
pub mod image;
mod judge;
pub mod program;
mod sorted;
