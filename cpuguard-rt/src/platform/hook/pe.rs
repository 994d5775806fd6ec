//! The start-up hook in PE files: the first TLS callback, which precedes the C runtime.

unsafe extern "C" {
    /// The C runtime's TLS directory. The loader calls no callback unless it is linked.
    pub static _tls_used: u8;
}

/// A DLL exports only what it is told to, so this is a comment.
#[macro_export]
#[doc(hidden)]
macro_rules! hide {
    ($symbol:literal) => {
        ::core::concat!("/* ", $symbol, " */")
    };
}

/// The linker sorts by name, and `XLA` marks the start of the list.
#[macro_export]
#[doc(hidden)]
macro_rules! section {
    (record) => {
        $crate::record_section!(pe)
    };
    ($pass:literal) => {
        ::core::concat!(".CRT$XLAA", $pass)
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! initialiser {
    ($entry:ident, $guard:ident, $in_executable:expr) => {
        $crate::thunk!(
            cpuguard_start, $guard, $entry::start, $crate::pass_guard!(), ".rva {tls}";
            tls = sym $crate::platform::hook::_tls_used,
        );
    };
}
