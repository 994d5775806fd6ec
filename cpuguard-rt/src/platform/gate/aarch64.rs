//! The exported symbol of a guarded function on AArch64.

use super::registers::Field;

/// The compiler returns the value, so there is nothing to plan.
pub struct Plan;

pub const fn plan(_whole: Field, _fields: &[Field]) -> Plan {
    Plan
}

#[macro_export]
#[doc(hidden)]
macro_rules! gate {
    (
        $entry:ident, $symbol:expr, $guard:ident, $abi:literal $real:ident $parameters:tt,
        $value:ident: $result:ty, $plan:ident
    ) => {
        // No optional feature changes how a load is encoded, so this can be compiled code. Its
        // argument gives a meaning to lifetimes that the result leaves out.
        extern "C" fn cpuguard_refused(_: &()) -> $result {
            $value.get()
        }

        // SAFETY: it restores every argument register before it jumps to either function.
        #[unsafe(naked)]
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn cpuguard_gate() {
            ::core::arch::naked_asm!(
                "hint #34",
                $crate::guard_address!("x16"),
                "ldarb w17, [x16]\n cmp w17, {passed}\n b.ne 2f\n b {real}",
                "2: stp x29, x30, [sp, #-224]!",
                "stp x0, x1, [sp, #16]\n stp x2, x3, [sp, #32]\n stp x4, x5, [sp, #48]\n stp x6, x7, [sp, #64]\n str x8, [sp, #80]",
                "stp q0, q1, [sp, #96]\n stp q2, q3, [sp, #128]\n stp q4, q5, [sp, #160]\n stp q6, q7, [sp, #192]",
                "mov x0, x16\n bl {admits}\n tst w0, #1",
                "ldp x0, x1, [sp, #16]\n ldp x2, x3, [sp, #32]\n ldp x4, x5, [sp, #48]\n ldp x6, x7, [sp, #64]\n ldr x8, [sp, #80]",
                "ldp q0, q1, [sp, #96]\n ldp q2, q3, [sp, #128]\n ldp q4, q5, [sp, #160]\n ldp q6, q7, [sp, #192]",
                "ldp x29, x30, [sp], #224",
                "b.eq 3f\n b {real}",
                "3: b {refused}",
                guard = sym $guard,
                real = sym $real,
                refused = sym cpuguard_refused,
                admits = sym $entry::admits,
                passed = const $entry::PASSED,
            )
        }
    };
}
