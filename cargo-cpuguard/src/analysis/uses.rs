//! A function's use of features above the baseline, and its class.

use cpuguard_rt::Set;
use serde::Serialize;

use super::paths::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Required,
    /// It may be required, but the audit does not know what it needs, or ran out of a budget.
    Unread,
    /// A check is presumed.
    Unknown,
    Dispatched,
    /// Nothing leads to it.
    Unused,
}

/// A check that lets through a CPU which lacks what is then used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WrongCheck {
    /// What a CPU must have to get through.
    pub tested: Set,
    /// A CPU with what is used does not get through.
    pub is_inverted: bool,
}

pub struct Use {
    pub function: usize,
    pub features: Set,
    pub class: Class,
    pub wrong_check: Option<WrongCheck>,
    /// The way to it, if that is open only on a CPU that has more than the baseline.
    pub newer_path: Option<Path>,
}

impl Use {
    pub fn new(function: usize, features: Set, class: Class) -> Use {
        Use { function, features, class, wrong_check: None, newer_path: None }
    }
}
