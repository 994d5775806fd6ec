//! What all object formats share.

#[macro_export]
#[doc(hidden)]
macro_rules! in_record_section {
    ($record:item) => {
        #[unsafe(link_section = $crate::section!(record))]
        $record
    };
}

/// Has the loader call `$entry::start` for a guard, once in each of these passes.
#[macro_export]
#[doc(hidden)]
macro_rules! hook {
    ($entry:ident, $guard:ident, $in_executable:expr, [$($pass:tt)*]) => {
        $crate::initialiser!($entry, $guard, $in_executable);
        $(const _: () = {
            #[used]
            #[unsafe(link_section = $crate::section!($pass))]
            static CPUGUARD_HOOK: unsafe extern "C" fn(usize, *const ()) = cpuguard_start;
        };)*
    };
}
