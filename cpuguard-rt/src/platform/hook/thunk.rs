//! The few instructions of assembly that hand a guard to the core.

/// Defines a function that calls `$core` with its own two arguments and then the guard.
#[macro_export]
#[doc(hidden)]
macro_rules! thunk {
    ($(#[$attribute:meta])* $name:ident, $guard:ident, $core:path, $($line:expr),*; $($operand:tt)*) => {
        // SAFETY: `pass_guard!` keeps to the calling convention.
        #[unsafe(naked)]
        $(#[$attribute])*
        unsafe extern "C" fn $name(_: usize, _: *const ()) {
            ::core::arch::naked_asm!(
                $crate::hide!("{guard}"), $($line,)* guard = sym $guard, core = sym $core, $($operand)*
            )
        }
    };
}

// Each `pass_guard!` that needs one starts with its architecture's landing pad for indirect calls,
// which older CPUs run as a NOP.

#[cfg(all(target_arch = "x86_64", not(windows)))]
#[macro_export]
#[doc(hidden)]
macro_rules! pass_guard {
    () => {
        "endbr64\n lea rdx, [rip + {guard}]\n jmp {core}"
    };
}

#[cfg(all(target_arch = "x86_64", windows))]
#[macro_export]
#[doc(hidden)]
macro_rules! pass_guard {
    () => {
        "lea r8, [rip + {guard}]\n jmp {core}"
    };
}

/// The loader's arguments are copied, since musl passes none and so leaves no room for any.
#[cfg(all(target_arch = "x86", not(windows)))]
#[macro_export]
#[doc(hidden)]
macro_rules! pass_guard {
    () => {
        ".att_syntax
        call 2f
        2: popl %eax
        leal {guard}-2b(%eax), %eax
        pushl %eax
        pushl 12(%esp)
        pushl 12(%esp)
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
macro_rules! pass_guard {
    () => {
        "lea eax, [{guard}]
        push eax
        push dword ptr [esp + 12]
        push dword ptr [esp + 12]
        call {core}
        add esp, 12
        ret 12"
    };
}

#[cfg(target_arch = "aarch64")]
#[macro_export]
#[doc(hidden)]
macro_rules! pass_guard {
    () => {
        ::core::concat!("hint #34\n", $crate::load_address!("x2", "{guard}"), "\n b {core}")
    };
}

#[cfg(all(target_arch = "aarch64", not(target_vendor = "apple")))]
#[macro_export]
#[doc(hidden)]
macro_rules! load_address {
    ($to:literal, $symbol:literal) => {
        ::core::concat!("adrp ", $to, ", ", $symbol, "\n add ", $to, ", ", $to, ", :lo12:", $symbol)
    };
}

#[cfg(all(target_arch = "aarch64", target_vendor = "apple"))]
#[macro_export]
#[doc(hidden)]
macro_rules! load_address {
    ($to:literal, $symbol:literal) => {
        ::core::concat!(
            "adrp ",
            $to,
            ", ",
            $symbol,
            "@PAGE\n add ",
            $to,
            ", ",
            $to,
            ", ",
            $symbol,
            "@PAGEOFF"
        )
    };
}

#[cfg(target_arch = "riscv64")]
#[macro_export]
#[doc(hidden)]
macro_rules! pass_guard {
    () => {
        "lla a2, {guard}\n tail {core}"
    };
}
