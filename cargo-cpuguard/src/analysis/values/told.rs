//! The answers that the files of a release give each other.

use std::collections::HashMap;

use super::value::Value;
use crate::analysis::imports::is_probe_import;
use crate::binary::image::Image;

/// An export that tells about the CPU.
#[derive(Clone, Copy)]
pub(super) enum Telling {
    /// A function with this result.
    Result(Value),
    /// A variable, or a function whose answer depends on its arguments.
    Somehow,
    /// Its name suggests that it does, but its file never asks.
    Nothing,
}

/// By the exports' names.
#[derive(Default)]
pub struct Told(pub(super) HashMap<Vec<u8>, Telling>);

impl Told {
    /// What the exports of a file with no probe of its own tell, given what its imports do.
    pub fn without_probes(image: &Image, imported: &Told) -> Told {
        let asks = image.tables.imports.values().any(|name| imported.of(image, name).is_some());
        let names = image.tables.exports.iter().map(|export| &export.name);
        let names = names.filter(|name| !asks && is_probe_import(image, name));
        Told(names.map(|name| (name.to_vec(), Telling::Nothing)).collect())
    }

    pub(super) fn of(&self, image: &Image, import: &[u8]) -> Option<Telling> {
        match self.0.get(import) {
            Some(Telling::Nothing) => None,
            None => is_probe_import(image, import).then_some(Telling::Somehow),
            known => known.copied(),
        }
    }

    pub fn add(&mut self, other: Told) {
        self.0.extend(other.0);
    }
}
