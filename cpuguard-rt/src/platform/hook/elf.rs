//! The start-up hook in ELF files.

pub const INSTALLED: bool = true;

// Nothing unwinds through the core, so its frame tables are for debuggers alone: 1.7 KB less.
#[cfg(core_object = "this")]
core::arch::global_asm!(".cfi_sections .debug_frame");

pub fn listed_guards() -> &'static [&'static crate::Guard] {
    &[]
}

/// Keeps a symbol of the core out of the exports, so that each library calls its own copy.
#[macro_export]
#[doc(hidden)]
macro_rules! hide_symbol {
    ($name:ident) => {
        ::core::arch::global_asm!(".hidden {}", sym $name);
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! in_record_section {
    ($record:item) => {
        #[unsafe(link_section = $crate::record_section!(elf))]
        $record
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! hook {
    ($guard:ident, $in_executable:expr) => {
        // SAFETY: the stub keeps to the C calling convention, and passes on the loader's arguments.
        #[unsafe(naked)]
        unsafe extern "C" fn cpuguard_stub() {
            ::core::arch::naked_asm!(
                ".hidden {guard}",
                $crate::stub!(),
                // GNU ld rejects even an empty `.preinit_array` in a shared object.
                ".if {preinit}",
                ".pushsection .preinit_array,\"aw\",%preinit_array",
                ".balign {word}",
                ".dc.a {stub}",
                ".popsection",
                ".endif",
                guard = sym $guard,
                core = sym $crate::entry::start,
                stub = sym cpuguard_stub,
                preinit = const ($crate::platform::HAS_PREINIT && $in_executable) as u8,
                word = const ::core::mem::size_of::<usize>(),
            )
        }

        #[used]
        #[unsafe(link_section = ".init_array.00000")]
        static CPUGUARD_HOOK: unsafe extern "C" fn() = cpuguard_stub;
    };
}
