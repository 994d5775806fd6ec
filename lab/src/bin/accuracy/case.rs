//! A file whose right verdict is known.

use std::path::PathBuf;

/// The audit is tuned on the seen half alone.
#[derive(Clone, Copy, PartialEq)]
pub enum Half {
    /// A few of the seen cases, all of which the audit gets right.
    Quick,
    Seen,
    Unseen,
}

pub struct Case {
    pub name: String,
    /// Cases are counted by this, such as `stripped` or `Debian`.
    pub group: String,
    pub file: PathBuf,
    pub baseline: String,
    pub crashes: bool,
}
