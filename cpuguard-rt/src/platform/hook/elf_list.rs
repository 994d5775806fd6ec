//! The start-up hook in ELF files for POWER, where Rust 1.88 has no stable assembly. Guards list
//! themselves in a section, and the table of initialisers points straight into the core.

unsafe extern "C" {
    #[link_name = concat!("__start_", env!("CPUGUARD_CORE"))]
    static FIRST: [usize; 0];
    #[link_name = concat!("__stop_", env!("CPUGUARD_CORE"))]
    static END: [usize; 0];
}

/// The address of each guard in this file.
pub fn listed_guards() -> &'static [*const ()] {
    let (first, end) = (&raw const FIRST, &raw const END);
    // SAFETY: the linker puts these symbols around the section, which only `initialiser!` adds to.
    unsafe {
        core::slice::from_raw_parts(first.cast(), (end.addr() - first.addr()) / size_of::<usize>())
    }
}

/// Makes the section exist in programs that have no guard, so that its bounds are defined.
#[cfg(core_object = "this")]
#[used]
#[unsafe(link_section = env!("CPUGUARD_CORE"))]
static NO_GUARDS: [usize; 0] = [];

// The build script writes `guard_section!`, as `env!` would be expanded in the user's crate.
include!(concat!(env!("OUT_DIR"), "/guard_section.rs"));

#[macro_export]
#[doc(hidden)]
macro_rules! initialiser {
    ($entry:ident, $guard:ident, $in_executable:expr) => {
        #[used]
        #[unsafe(link_section = $crate::guard_section!())]
        static CPUGUARD_LISTING: &$entry::Guard = &$guard;

        use $entry::start_listed as cpuguard_start;
    };
}
