//! The exported symbol of a guarded function on x86-64.

pub use super::registers::Plan;
use super::registers::{Convention, Field};

pub const IS_WINDOWS: bool = cfg!(windows);

#[track_caller]
pub const fn plan(whole: Field, fields: &[Field]) -> Plan {
    let convention = if IS_WINDOWS { Convention::Windows } else { Convention::SystemV };
    match convention.plan(whole, fields) {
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
        // SAFETY: it restores every argument register before it jumps to the real function, and
        // otherwise returns the value as the C calling convention asks.
        #[unsafe(naked)]
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn cpuguard_gate() {
            ::core::arch::naked_asm!(
                $crate::hide!("{guard}"),
                $crate::hide!("{value}"),
                "endbr64",
                "cmp byte ptr [rip + {guard}], {passed}",
                "je {real}",
                // Windows's callee owns the lowest 32 bytes.
                "push rax\n push rdi\n push rsi\n push rdx\n push rcx\n push r8\n push r9",
                "sub rsp, 160",
                ".irp n,0,1,2,3,4,5,6,7\n movups [rsp + 32 + 16 * \\n], xmm\\n\n .endr",
                "lea rdi, [rip + {guard}]\n mov rcx, rdi",
                "call {admits}",
                "mov r11d, eax",
                ".irp n,0,1,2,3,4,5,6,7\n movups xmm\\n, [rsp + 32 + 16 * \\n]\n .endr",
                "add rsp, 160",
                "pop r9\n pop r8\n pop rcx\n pop rdx\n pop rsi\n pop rdi\n pop rax",
                "test r11b, r11b",
                "jnz {real}",
                "lea r11, [rip + {value}]",
                ".if {in_memory}",
                ".if {windows}\n mov rax, rcx\n .else\n mov rax, rdi\n .endif",
                "xor ecx, ecx",
                "2: mov dl, [r11 + rcx]\n mov [rax + rcx], dl\n inc rcx\n cmp rcx, {size}\n jb 2b",
                ".else",
                "mov rax, [r11 + {integer}]\n mov rdx, [r11 + 8]",
                "movups xmm0, [r11 + {float}]\n movq xmm1, qword ptr [r11 + 8]",
                ".if {signed_size} == 1\n movsx eax, al\n .elseif {signed_size} == 2\n movsx eax, ax\n .endif",
                ".endif",
                "ret",
                guard = sym $guard,
                real = sym $real,
                value = sym $value,
                admits = sym $entry::admits,
                passed = const $entry::PASSED,
                windows = const $crate::platform::gate::IS_WINDOWS as u8,
                size = const ::core::mem::size_of::<$result>(),
                in_memory = const $plan.in_memory as u8,
                integer = const $plan.integer,
                float = const $plan.float,
                signed_size = const $plan.signed_size,
            )
        }
    };
}
