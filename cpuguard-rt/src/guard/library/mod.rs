//! What a guard does in someone else's process, which must live.

mod file;
mod host;
mod node;
mod python;

pub use file::{copy_refusal, load, obstacle};
pub use node::refuse_require;
pub use python::refuse_import;
