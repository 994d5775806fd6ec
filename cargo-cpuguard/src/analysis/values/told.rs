//! The answers that the files of a release give each other.

use std::collections::HashMap;

use super::value::Value;

/// An export that tells about the CPU.
#[derive(Clone, Copy)]
pub(super) enum Telling {
    /// A function with this result.
    Result(Value),
    /// A variable, or a function whose answer depends on its arguments.
    Somehow,
}

/// By the exports' names.
#[derive(Default)]
pub struct Told(pub(super) HashMap<Vec<u8>, Telling>);

impl Told {
    pub fn add(&mut self, other: Told) {
        self.0.extend(other.0);
    }
}
