//! The start-up hook in Mach-O files. Initialisers have no priorities there: they run in link
//! order, in which the binary crate comes first.

/// Keeps a symbol out of the exports.
#[macro_export]
#[doc(hidden)]
macro_rules! hide {
    ($symbol:literal) => {
        ::core::concat!(".private_extern ", $symbol)
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! section {
    (record) => {
        $crate::record_section!(macho)
    };
    ($pass:literal) => {
        "__DATA,__mod_init_func,mod_init_funcs"
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! initialiser {
    ($entry:ident, $guard:ident, $in_executable:expr) => {
        $crate::thunk!(cpuguard_start, $guard, $entry::start, $crate::pass_guard!(););
    };
}
