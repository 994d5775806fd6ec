//! The start-up hook in ELF files.

// Nothing unwinds through the core, so its frame tables are for debuggers alone: 1.7 KB less.
#[cfg(core_object = "this")]
core::arch::global_asm!(".cfi_sections .debug_frame");

/// Keeps a symbol out of the exports, so that each library uses its own.
#[macro_export]
#[doc(hidden)]
macro_rules! hide {
    ($symbol:literal) => {
        ::core::concat!(".hidden ", $symbol)
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! initialiser {
    ($entry:ident, $guard:ident, $in_executable:expr) => {
        $crate::thunk!(
            cpuguard_start, $guard, $entry::start,
            $crate::pass_guard!(),
            // GNU ld rejects even an empty `.preinit_array` in a shared object.
            ".if {preinit}",
            ".pushsection .preinit_array,\"aw\",%preinit_array",
            ".balign {word}",
            ".dc.a {this}",
            ".popsection",
            ".endif";
            this = sym cpuguard_start,
            preinit = const ($crate::platform::os::HAS_PREINIT && $in_executable) as u8,
            word = const ::core::mem::size_of::<usize>(),
        );
    };
}
