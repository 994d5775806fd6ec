//! A file whose right verdict is known.

use std::path::PathBuf;

/// The audit is tuned on the seen half alone.
#[derive(Clone, Copy, PartialEq)]
pub enum Half {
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
