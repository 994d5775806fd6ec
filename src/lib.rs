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
//! | Get the verdict as a `Result` | [`check`] |

#![no_std]
#![warn(missing_docs)]

#[macro_use]
#[doc(hidden)]
pub mod __private;
mod check;
mod guard;

pub use check::{Unsupported, check};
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
