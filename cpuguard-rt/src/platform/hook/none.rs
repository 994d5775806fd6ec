//! For builds that have no portable core. The guard macro warns if that leaves anything unchecked.

#[macro_export]
#[doc(hidden)]
macro_rules! in_record_section {
    ($record:item) => {
        $record
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! hook {
    ($entry:ident, $guard:ident, $in_executable:expr, $passes:tt) => {
        const _: () = _ = &$guard;
    };
}
