//! Reads machine code, and works out which features it uses with no CPU check on the way.
//!
//! [`decode`] hides the architecture. [`program`] finds every function and what it refers to,
//! [`checks`] finds the branches that depend on the CPU, and [`classify`] searches the graph.
//! [`audit_file`] runs all that, and gives [`findings`]. `docs/audit.md` gives the rules.

mod audit_binary;
pub mod audit_file;
mod body;
mod checks;
mod classify;
pub mod decode;
mod doubt;
mod exposure;
pub mod findings;
mod graph;
mod program;
mod progress;
mod root;
