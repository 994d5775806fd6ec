//! The objects that tell the core how its file was linked. See `src/platform/loader/origin.rs`.
//!
//! They refer to nothing else: a program that never calls the core still links them.

#![no_std]

#[cfg(not(counter))]
mod marker {
    unsafe extern "system" {
        #[link_name = concat!(env!("CPUGUARD_CORE"), "_count_marker")]
        fn count_marker(_: usize, _: u32, _: usize);
    }

    /// It goes with the hooks' first pass. The build script changes the name in the second copy.
    #[used]
    #[unsafe(export_name = concat!(env!("CPUGUARD_CORE"), "_marker_one"))]
    #[cfg_attr(windows, unsafe(link_section = ".CRT$XLAA0"))]
    #[cfg_attr(not(windows), unsafe(link_section = ".init_array.00000"))]
    static MARKER: unsafe extern "system" fn(usize, u32, usize) = count_marker;
}

#[cfg(counter)]
mod counter {
    use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

    #[unsafe(export_name = concat!(env!("CPUGUARD_CORE"), "_markers"))]
    static MARKERS: AtomicU8 = AtomicU8::new(0);

    #[unsafe(export_name = concat!(env!("CPUGUARD_CORE"), "_count_marker"))]
    extern "system" fn count_marker(_: usize, reason: u32, _: usize) {
        const DLL_PROCESS_ATTACH: u32 = 1;
        if !cfg!(windows) || reason == DLL_PROCESS_ATTACH {
            MARKERS.store(MARKERS.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }

    // Each file counts its own. As in the core, the frame table is for debuggers alone.
    #[cfg(guard_hook = "elf")]
    core::arch::global_asm!(
        ".hidden {}\n .hidden {}\n .cfi_sections .debug_frame",
        sym MARKERS,
        sym count_marker
    );
}
