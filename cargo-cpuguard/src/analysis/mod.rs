//! Reads machine code, and works out which features it uses with no CPU check on the way.
//!
//! [`decode`] hides the architecture. [`program`] finds every function and what it refers to,
//! [`checks`] finds the branches that depend on the CPU, and [`classify`] searches the graph.
//! `docs/audit.md` gives the rules.

pub mod audit_binary;
mod body;
mod checks;
pub mod classify;
pub mod decode;
mod doubt;
mod exposure;
mod graph;
mod program;
mod root;
