//! The exported symbol of a guarded function on x86-64.

/// Windows returns in memory all that is not of 1, 2, 4 or 8 bytes, and System V all over 16.
pub const fn returns_in_memory(size: usize) -> bool {
    if cfg!(windows) { !matches!(size, 0 | 1 | 2 | 4 | 8) } else { size > 16 }
}

pub const IS_WINDOWS: bool = cfg!(windows);
pub const IS_ELF: bool = !IS_WINDOWS && !cfg!(target_vendor = "apple");

#[macro_export]
#[doc(hidden)]
macro_rules! gate {
    ($symbol:literal, $guard:ident, $real:ident $parameters:tt, $value:ident: $result:ty, $($field:tt)*) => {
        const CPUGUARD_FIRST: [usize; 2] = $crate::returned::first_registers::<$result>($crate::fields!($result; $($field)*));

        // SAFETY: it restores every argument register before it jumps to the real function, and
        // otherwise returns the value as the C calling convention asks.
        #[unsafe(naked)]
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn cpuguard_gate() {
            ::core::arch::naked_asm!(
                ".if {elf}\n .hidden {guard}\n .hidden {value}\n .endif",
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
                "movq xmm0, qword ptr [r11 + {float}]\n movq xmm1, qword ptr [r11 + 8]",
                ".if {signed_size} == 1\n movsx eax, al\n .elseif {signed_size} == 2\n movsx eax, ax\n .endif",
                ".endif",
                "ret",
                guard = sym $guard,
                real = sym $real,
                value = sym $value,
                admits = sym $crate::entry::admits,
                passed = const $crate::guard::PASSED,
                elf = const $crate::platform::gate::IS_ELF as u8,
                windows = const $crate::platform::gate::IS_WINDOWS as u8,
                size = const ::core::mem::size_of::<$result>(),
                in_memory = const $crate::platform::gate::returns_in_memory(::core::mem::size_of::<$result>()) as u8,
                integer = const CPUGUARD_FIRST[0],
                float = const CPUGUARD_FIRST[1],
                signed_size = const ::core::mem::size_of::<$result>() * ($crate::kind_of!($result;) == $crate::returned::SIGNED) as usize,
            )
        }
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! message_gate {
    ($symbol:expr, $guard:ident) => {
        // SAFETY: it adds a third argument, in the register of either calling convention.
        #[unsafe(naked)]
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn cpuguard_message() {
            ::core::arch::naked_asm!(
                "endbr64\n lea r8, [rip + {guard}]",
                ".if {windows} == 0\n mov rdx, r8\n .endif",
                "jmp {core}",
                guard = sym $guard,
                core = sym $crate::entry::copy_refusal,
                windows = const $crate::platform::gate::IS_WINDOWS as u8,
            )
        }
    };
}
