//! The exported symbol of a guarded function elsewhere: compiled code, as small as it can be.

use super::field::Field;

/// The compiler returns the value, so there is nothing to plan.
pub struct Plan;

pub const fn plan(_whole: Field, _fields: &[Field]) -> Plan {
    Plan
}

#[macro_export]
#[doc(hidden)]
macro_rules! gate {
    (
        $entry:ident, $symbol:expr, $guard:ident, $abi:literal $real:ident($($(#[$condition:meta])* $name:ident: $type:ty,)*),
        $value:ident: $result:ty, $plan:ident
    ) => {
        const _: $crate::platform::gate::Plan = $plan;

        #[unsafe(export_name = $symbol)]
        unsafe extern $abi fn cpuguard_gate($($(#[$condition])* $name: $type),*) -> $result {
            // SAFETY: the caller owes what the real function asks, and leaves the environment alone.
            unsafe {
                if $entry::admits(&$guard) { $real($($(#[$condition])* $name),*) } else { $value }
            }
        }
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! message_gate {
    ($entry:ident, $symbol:expr, $guard:ident) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn cpuguard_message(buffer: *mut u8, size: usize) -> usize {
            // SAFETY: the caller owes the same.
            unsafe { $entry::copy_refusal(buffer, size, &$guard) }
        }
    };
}
