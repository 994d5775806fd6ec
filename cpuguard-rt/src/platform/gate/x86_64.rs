//! The gate on x86-64.

/// The register that holds the address of a result in memory.
#[cfg(windows)]
#[macro_export]
#[doc(hidden)]
macro_rules! first_argument {
    () => {
        "rcx"
    };
}

#[cfg(not(windows))]
#[macro_export]
#[doc(hidden)]
macro_rules! first_argument {
    () => {
        "rdi"
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! gate_code {
    () => {
        ::core::concat!(
            "endbr64
            cmp byte ptr [rip + {guard}], {passed}
            je {real}
            push rax\n push rdi\n push rsi\n push rdx\n push rcx\n push r8\n push r9\n",
            // Windows's callee owns the lowest 32 bytes.
            "sub rsp, 160
            .irp n,0,1,2,3,4,5,6,7\n movups [rsp + 32 + 16 * \\n], xmm\\n\n .endr
            lea ", $crate::first_argument!(), ", [rip + {guard}]
            call {admits}
            mov r11d, eax
            .irp n,0,1,2,3,4,5,6,7\n movups xmm\\n, [rsp + 32 + 16 * \\n]\n .endr
            add rsp, 160
            pop r9\n pop r8\n pop rcx\n pop rdx\n pop rsi\n pop rdi\n pop rax
            test r11b, r11b
            jnz {real}

            lea r11, [rip + {value}]
            .if {by_compiler}
                mov rdi, r11\n jmp {compiled}
            .elseif {in_memory}
                mov rax, ", $crate::first_argument!(), "
                xor ecx, ecx
                2: mov dl, [r11 + rcx]\n mov [rax + rcx], dl\n inc rcx\n cmp rcx, {size}\n jb 2b
            .else
                mov rax, [r11 + {integer}]\n mov rdx, [r11 + 8]
                movups xmm0, [r11 + {float}]\n movq xmm1, qword ptr [r11 + 8]
                .if {signed_size} == 1\n movsx eax, al\n .elseif {signed_size} == 2\n movsx eax, ax\n .endif
            .endif
            ret"
        )
    };
}
