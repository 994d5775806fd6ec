//! The start-up hook in PE files: the first TLS callback, which precedes the C runtime.

pub const INSTALLED: bool = true;

pub fn listed_guards() -> &'static [&'static crate::Guard] {
    &[]
}

unsafe extern "C" {
    /// The C runtime's TLS directory. The loader calls no callback unless it is linked.
    pub static _tls_used: u8;
}

/// A DLL exports only what it is told to.
#[macro_export]
#[doc(hidden)]
macro_rules! hide_symbol {
    ($name:ident) => {};
}

#[macro_export]
#[doc(hidden)]
macro_rules! in_record_section {
    ($record:item) => {
        #[unsafe(link_section = $crate::record_section!(pe))]
        $record
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! hook {
    ($guard:ident, $in_executable:expr) => {
        // SAFETY: the stub keeps to the system's calling convention, and passes on the arguments.
        #[unsafe(naked)]
        unsafe extern "C" fn cpuguard_stub() {
            ::core::arch::naked_asm!(
                $crate::stub!(),
                ".rva {tls}",
                guard = sym $guard,
                core = sym $crate::entry::start,
                tls = sym $crate::platform::hook::_tls_used,
            )
        }

        // The linker sorts by name, and `XLA` marks the start of the list.
        #[used]
        #[unsafe(link_section = ".CRT$XLAA")]
        static CPUGUARD_HOOK: unsafe extern "C" fn() = cpuguard_stub;
    };
}
