//! How a guard gets into the file's table of initialisers.
//!
//! The macros are given the name of the module of the core's entries, which comes later in the flow.
//!
//! A library's guards are called in three passes, numbered 0 to 2, which all come before ordinary
//! constructors. Every guard of a file has finished one pass before any starts the next, except in
//! Mach-O, which has no priorities. A program's guard needs only the first.

#[cfg_attr(guard_hook = "elf", path = "elf.rs")]
#[cfg_attr(guard_hook = "elf-list", path = "elf_list.rs")]
#[cfg_attr(guard_hook = "macho", path = "macho.rs")]
#[cfg_attr(guard_hook = "pe", path = "pe.rs")]
#[cfg_attr(guard_hook = "none", path = "none.rs")]
mod format;
#[allow(unused_imports, reason = "most formats have only macros")]
pub use format::*;

#[cfg(any(guard_hook = "elf", guard_hook = "elf-list"))]
mod elf_sections;
#[cfg(not(guard_hook = "none"))]
mod table;
mod thunk;

pub const INSTALLED: bool = !cfg!(guard_hook = "none");
