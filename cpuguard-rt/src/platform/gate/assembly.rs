//! What the gates that are written in assembly share. A compiled function would not do: it loads a
//! float, or copies a struct, with the very instructions that are missing.

use super::field::Field;
use super::registers::Convention;
pub use super::registers::Plan;

const CONVENTION: Convention = match (cfg!(target_arch = "aarch64"), cfg!(windows)) {
    (true, _) => Convention::Aarch64,
    (false, true) => Convention::Windows,
    (false, false) => Convention::SystemV,
};

#[track_caller]
pub const fn plan(whole: Field, fields: &[Field]) -> Plan {
    match CONVENTION.plan(whole, fields) {
        Ok(plan) => plan,
        Err(advice) => panic!("{}", advice),
    }
}

#[macro_export]
#[doc(hidden)]
macro_rules! gate {
    (
        $entry:ident, $symbol:expr, $guard:ident, $abi:literal $real:ident $parameters:tt,
        $value:ident: $result:ty, $plan:ident
    ) => {
        static CPUGUARD_RETURNED: $crate::platform::gate::returned::Returned<$result> =
            $crate::platform::gate::returned::Returned::new($value);

        // SAFETY: it restores every argument register before it jumps to the real function, and
        // otherwise returns the value as the C calling convention asks.
        #[unsafe(naked)]
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn cpuguard_gate() {
            ::core::arch::naked_asm!(
                $crate::hide!("{guard}"),
                $crate::hide!("{value}"),
                $crate::gate_code!(),
                guard = sym $guard,
                real = sym $real,
                value = sym CPUGUARD_RETURNED,
                compiled = sym $crate::platform::gate::returned::load::<$result>,
                admits = sym $entry::admits,
                passed = const $entry::PASSED,
                size = const ::core::mem::size_of::<$result>(),
                in_memory = const $plan.in_memory as u8,
                integer = const $plan.integer,
                float = const $plan.float,
                signed_size = const $plan.signed_size,
                by_compiler = const $plan.by_compiler as u8,
            )
        }
    };
}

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
