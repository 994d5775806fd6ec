//! For builds that have no portable core. The guard macro warns if that leaves anything unchecked.

pub const INSTALLED: bool = false;

pub fn listed_guards() -> &'static [&'static crate::Guard] {
    &[]
}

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
    ($guard:ident, $in_executable:expr) => {
        const _: &$crate::Guard = &$guard;
    };
}
