//! For systems that answer one feature at a time, so that there are no words to compare.

use crate::feature::Set;

/// Whether nothing is required.
pub type Masks = bool;

pub const fn masks(required: Set) -> Masks {
    required.is_empty()
}

pub fn passes(masks: &Masks) -> bool {
    *masks
}
