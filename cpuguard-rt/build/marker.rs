//! An initialiser that tells the core how its file was linked. See `src/platform/loader/origin.rs`.

#![no_std]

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
