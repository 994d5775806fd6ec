//! Changes a shared library's own tables while it is being loaded, on a CPU that it refuses.

#[cfg_attr(any(guard_os = "linux", guard_os = "android"), path = "elf.rs")]
#[cfg_attr(guard_os = "windows", path = "pe.rs")]
#[cfg_attr(
    not(any(guard_os = "linux", guard_os = "android", guard_os = "windows")),
    path = "none.rs"
)]
mod format;
pub use format::{for_each_export, skip_constructors};

#[cfg(any(guard_os = "linux", guard_os = "android"))]
mod elf_object;
#[cfg(any(guard_os = "linux", guard_os = "android"))]
mod linux_pages;

mod export;
mod origin;
pub use export::Export;
pub use origin::was_linked_by_rustc;
