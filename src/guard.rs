/// Checks the CPU before `main`, and before any constructor. It is [`macro@crate::main`] as an
/// item, and needs no procedural macro.
///
/// If the CPU lacks a feature that the build enables, the program says so on standard error and
/// exits with code 78.
///
/// ```
/// cpuguard::guard!(
///     require(x86_64 = "sse2", aarch64 = "neon"),
///     help = "Download the compat build: https://example.org/dl",
/// );
/// # fn main() {}
/// ```
///
/// | Option | Meaning |
/// |---|---|
/// | `require(x86_64 = "adx")` | Levels and features beyond the compiler's flags, as for linked assembly. The keys are `x86_64`, `aarch64`, `x86`, `riscv64` and `powerpc64` |
/// | `help = "..."` | A line for the refusal, of up to 4096 bytes |
/// | `on_missing = "warn"` | Print a warning and go on. The default is `"exit"` |
/// | `fallback = "myapp-compat"` | A program to start in this one's place, by its path relative to this one's real file |
/// | `hint_unused` | On a CPU that has more than the build uses, print a line that says so |
/// | `dispatched(x86_64 = "avx2")` | For that line: what the program's own kernels choose at run time |
///
/// Put it in the binary crate: the linker drops a dependency that the program never names.
///
/// In a shared library it never exits: it prints the warning when the library is loaded, and the
/// library's code may then fault. Use [`macro@crate::export`], [`macro@crate::python`] or
/// [`node!`](crate::node!) there.
#[macro_export]
macro_rules! guard {
    ($($options:tt)*) => {
        $crate::__guard!(Program {} $($options)*);
    };
}
