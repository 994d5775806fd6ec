//! The start-up hook in Mach-O files. Initialisers have no priorities there: they run in link
//! order, in which the binary crate comes first.

pub const INSTALLED: bool = true;

pub fn listed_guards() -> &'static [&'static crate::Guard] {
    &[]
}

/// Keeps a symbol of the core out of the exports.
#[macro_export]
#[doc(hidden)]
macro_rules! hide_symbol {
    ($name:ident) => {
        ::core::arch::global_asm!(".private_extern {}", sym $name);
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! in_record_section {
    ($record:item) => {
        #[unsafe(link_section = $crate::record_section!(macho))]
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
            ::core::arch::naked_asm!($crate::stub!(), guard = sym $guard, core = sym $crate::entry::start)
        }

        #[used]
        #[unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")]
        static CPUGUARD_HOOK: unsafe extern "C" fn() = cpuguard_stub;
    };
}
