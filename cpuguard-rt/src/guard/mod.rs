//! The guards themselves: the data that a macro leaves in a file, and what the core does with it.

pub mod state;

// Where the core is linked, it holds these.
#[cfg(any(not(core_object = "linked"), test))]
mod check;
#[cfg(any(not(core_object = "linked"), test))]
mod fallback;
#[cfg(any(not(core_object = "linked"), test))]
mod library;
#[cfg(any(not(core_object = "linked"), test))]
mod program;

pub mod entry;

#[cfg(not(core_object = "this"))]
mod define;

#[cfg(not(core_object = "this"))]
pub use define::{Kind, Unguarded};
pub use state::{EXIT_CODE, Guard};
