//! Tells a library that rustc linked from someone else's, which only links a `staticlib`.
//!
//! The same objects go into both, so the difference must come from the link itself. There are two
//! copies of an initialiser that nothing refers to (`build/marker.rs`). rustc is told to link the
//! first, and has no reason to link the second. In a `staticlib` both are plain members, so another
//! linker takes neither, or with `--whole-archive` both.

/// Only after the hooks' first pass.
#[cfg(all(core_object = "this", guard_marker))]
pub fn was_linked_by_rustc() -> bool {
    use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
    unsafe extern "C" {
        /// How many markers have run.
        #[link_name = concat!(env!("CPUGUARD_CORE"), "_markers")]
        safe static MARKERS: AtomicU8;
    }
    MARKERS.load(Relaxed) == 1
}

#[cfg(not(all(core_object = "this", guard_marker)))]
pub fn was_linked_by_rustc() -> bool {
    false
}
