//! The only code that a guard adds to the user's crate: assembly that puts the address of `{guard}`
//! in the first argument and jumps to `{core}`. Each starts with its architecture's landing pad
//! for indirect calls, which older CPUs run as a NOP.

#[cfg(all(target_arch = "x86_64", not(windows)))]
#[macro_export]
#[doc(hidden)]
macro_rules! stub {
    () => {
        "endbr64\n lea rdi, [rip + {guard}]\n jmp {core}"
    };
}

#[cfg(all(target_arch = "x86_64", windows))]
#[macro_export]
#[doc(hidden)]
macro_rules! stub {
    () => {
        "lea rcx, [rip + {guard}]\n jmp {core}"
    };
}

/// The loader's arguments are copied, since musl passes none and so leaves no room for any.
#[cfg(all(target_arch = "x86", not(windows)))]
#[macro_export]
#[doc(hidden)]
macro_rules! stub {
    () => {
        ".att_syntax
        call 2f
        2: popl %eax
        leal {guard}-2b(%eax), %eax
        pushl 12(%esp)
        pushl 12(%esp)
        pushl %eax
        call {core}
        addl $12, %esp
        ret
        .intel_syntax"
    };
}

/// A TLS callback pops its own arguments, which the core does not.
#[cfg(all(target_arch = "x86", windows))]
#[macro_export]
#[doc(hidden)]
macro_rules! stub {
    () => {
        "push dword ptr [esp + 12]
        push dword ptr [esp + 12]
        lea eax, [{guard}]
        push eax
        call {core}
        add esp, 12
        ret 12"
    };
}

#[cfg(target_arch = "aarch64")]
#[macro_export]
#[doc(hidden)]
macro_rules! stub {
    () => {
        ::core::concat!("hint #34\n", $crate::guard_address!("x0"), "\n b {core}")
    };
}

#[cfg(all(target_arch = "aarch64", not(target_vendor = "apple")))]
#[macro_export]
#[doc(hidden)]
macro_rules! guard_address {
    ($to:literal) => {
        ::core::concat!("adrp ", $to, ", {guard}\n add ", $to, ", ", $to, ", :lo12:{guard}")
    };
}

#[cfg(all(target_arch = "aarch64", target_vendor = "apple"))]
#[macro_export]
#[doc(hidden)]
macro_rules! guard_address {
    ($to:literal) => {
        ::core::concat!("adrp ", $to, ", {guard}@PAGE\n add ", $to, ", ", $to, ", {guard}@PAGEOFF")
    };
}

#[cfg(target_arch = "riscv64")]
#[macro_export]
#[doc(hidden)]
macro_rules! stub {
    () => {
        "lla a0, {guard}\n tail {core}"
    };
}
