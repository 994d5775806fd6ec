//! Tells a library that rustc linked from someone else's, which only links a `staticlib`.
//!
//! The same objects go into both, so the difference must come from the link itself. There are two
//! copies of `build/marker.rs`, an initialiser that nothing refers to. rustc is told to link the
//! first, and has no reason to link the second. In a `staticlib` both are plain members, so another
//! linker takes neither, or with `--whole-archive` both.

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

static MARKERS: AtomicU8 = AtomicU8::new(0);

/// Each marker calls this in the hooks' first pass.
#[cfg(all(core_object = "this", guard_marker))]
#[unsafe(export_name = concat!(env!("CPUGUARD_CORE"), "_count_marker"))]
extern "system" fn count_marker(_: usize, reason: u32, _: usize) {
    const DLL_PROCESS_ATTACH: u32 = 1;
    if !cfg!(windows) || reason == DLL_PROCESS_ATTACH {
        MARKERS.store(MARKERS.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

#[cfg(all(core_object = "this", guard_marker, not(guard_hook = "elf-list")))]
core::arch::global_asm!(crate::hide!("{}"), sym count_marker);

/// Only after the hooks' first pass.
pub fn was_linked_by_rustc() -> bool {
    MARKERS.load(Relaxed) == 1
}
