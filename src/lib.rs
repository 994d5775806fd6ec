//! A program built for AVX2, AVX-512 or SVE dies with "Illegal instruction" on a CPU without them,
//! or silently computes wrong numbers. With one attribute it says what is missing instead, before
//! any of its own code or any constructor runs:
//!
//! ```
//! #[cpuguard::main]
//! fn main() {}
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Guard a program | [`macro@main`], or [`guard!`] |
//! | Guard a library for C, Python or Node | [`macro@export`], [`macro@python`], [`node!`] |
//! | Get the verdict as a `Result` | [`check`] |
//! | Learn what the build requires | [`required`] |
//! | Choose a kernel at run time | [`has!`], [`Features`] |
//! | Size work to the machine | `host()`, with the feature `host` |

#![no_std]
#![warn(missing_docs)]

#[cfg(feature = "host")]
extern crate std;

#[doc(hidden)]
pub mod __private;
mod check;
mod error;
mod features;
mod flags;
mod guard;
mod has;
#[cfg(feature = "host")]
mod host;
mod library;
mod unused;

pub use check::{Unsupported, check, required};
pub use error::{Error, ErrorKind};
pub use features::{Features, request_amx, set_max_isa};
#[cfg(feature = "host")]
pub use host::{Host, host, isa::DataType, isa::Isa, set_prefer_256_bit, timestamp};
pub use unused::{Unused, unused};

/// Checks the CPU before `main`, and before any constructor. It takes the options of [`guard!`].
///
/// The function is left as it is, so the attribute goes above or below others, such as
/// `#[tokio::main]`. If cpuguard is reached through another crate, add `crate = other::cpuguard`.
///
/// ```
/// #[cpuguard::main(help = "Download the compat build: https://example.org/dl")]
/// fn main() {}
/// ```
#[cfg(feature = "macros")]
pub use cpuguard_macros::main;

/// Makes an exported `extern "C"` function return a value on an unsuitable CPU, without entering
/// its body. After the first call that costs one load and one branch.
///
/// ```
/// #[cpuguard::export(or_return = -1, message = mylib_cpu_error)]
/// #[unsafe(no_mangle)]
/// pub extern "C" fn mylib_init() -> i32 {
///     0
/// }
/// ```
///
/// | Option | Meaning |
/// |---|---|
/// | `or_return = VALUE` | A constant. A function that returns nothing needs none. Write a struct out in full, as `Name { field: value, ... }`, inner structs too |
/// | `message = name` | Also exports `size_t name(char *buffer, size_t size)`, which gives the refusal as `snprintf` would, and returns 0 on a suitable CPU |
/// | `require`, `help` | As for [`guard!`] |
///
/// If the CPU lacks what the whole build needs, none of a shared library's constructors or
/// destructors run. Where that cannot be arranged, as on macOS or in a `staticlib`, a warning comes
/// first. So guard every function that a caller may use first.
#[cfg(feature = "macros")]
pub use cpuguard_macros::export;

/// Makes `import` of a PyO3 module raise `ImportError`, with the refusal, on an unsuitable CPU. It
/// goes above `#[pymodule]`, on a function or a `mod`, and takes [`guard!`]'s `require` and `help`.
///
/// ```
/// #[cpuguard::python(help = "pip install mymodule-compat")]
/// // #[pymodule]
/// mod mymodule {}
/// # fn main() {}
/// ```
///
/// If the CPU lacks what the whole build needs, and not just `require`, none of the library's
/// constructors or destructors run. Where that cannot be arranged, as on macOS, a warning comes first.
#[cfg(feature = "macros")]
pub use cpuguard_macros::python;

/// Compiles and runs the examples of the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/baselines.md")]
    struct Baselines;
    #[doc = include_str!("../docs/guard.md")]
    struct Guard;
    #[doc = include_str!("../docs/host.md")]
    struct Host;
    #[doc = include_str!("../docs/libraries.md")]
    struct Libraries;
}
