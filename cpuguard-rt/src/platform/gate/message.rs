//! The exported function that gives the refusal, where there is assembly for it.

#[macro_export]
#[doc(hidden)]
macro_rules! message_gate {
    ($entry:ident, $symbol:expr, $guard:ident) => {
        $crate::thunk!(
            #[unsafe(export_name = $symbol)]
            cpuguard_message, $guard, $entry::copy_refusal, $crate::pass_guard!();
        );
    };
}
