//! All that differs between systems. Each folder's `mod.rs` chooses one of its files, and every
//! choice has the same items. The `guard_*` values come from `build/platform.rs`.

pub mod os;

pub mod cpu;

pub mod hook;

#[cfg(not(core_object = "this"))]
pub mod gate;

#[cfg(any(not(core_object = "linked"), test))]
pub mod loader;

pub mod restart;

pub use os::ARCH;
