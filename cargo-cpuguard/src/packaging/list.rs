//! `variants.json`.

use serde::Serialize;

#[derive(Serialize)]
pub struct List {
    pub target: String,
    /// Each program's best comes first.
    pub variants: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Entry {
    pub program: String,
    pub file: String,
    pub baseline: String,
    pub requires: Vec<String>,
    pub fallback: Option<String>,
}
