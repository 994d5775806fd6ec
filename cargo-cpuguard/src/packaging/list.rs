//! `variants.json`: what installers read, and the tool's only proof that a file is its own.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub const LIST_FILE: &str = "variants.json";
const SCHEMA: u32 = 1;
/// Room for some ten thousand variants.
const LARGEST_LIST: u64 = 16 << 20;

/// Any other key means that someone else wrote the file, and rewriting it would lose that key.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// The lists of version 0.1.0 have none.
    #[serde(default)]
    schema: u32,
    pub target: String,
    /// Each program's best comes first.
    pub variants: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub program: String,
    pub file: String,
    pub baseline: String,
    pub requires: Vec<String>,
    pub fallback: Option<String>,
}

impl List {
    pub fn new(target: &str) -> List {
        List { schema: SCHEMA, target: target.to_owned(), variants: Vec::new() }
    }

    /// The list in `folder`, if it has one.
    pub fn read(folder: &Path) -> Result<Option<List>> {
        let path = folder.join(LIST_FILE);
        let metadata = match fs::symlink_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            metadata => metadata?,
        };
        let foreign = "its variants.json is not one that this version of cpuguard writes. \
                       Move it away, or choose another --out-dir";
        ensure!(metadata.is_file(), foreign);
        let file = File::open(&path).context("cannot read its variants.json")?;
        match serde_json::from_reader(BufReader::new(file.take(LARGEST_LIST))) {
            Ok(list @ List { schema: ..=SCHEMA, .. })
                if list.variants.iter().all(Entry::has_a_variants_name) =>
            {
                Ok(Some(list))
            }
            _ => bail!(foreign),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a list holds only strings") + "\n"
    }

    pub fn has_file(&self, file: &str) -> bool {
        self.variants.iter().any(|entry| entry.file == file)
    }

    /// Case counts for nothing, since a release may be unpacked on Windows or macOS.
    pub fn ensure_distinct_files(&self) -> Result<()> {
        let mut seen = HashMap::new();
        for entry in &self.variants {
            if let Some(first) = seen.insert(entry.file.to_lowercase(), entry) {
                bail!(
                    "`{}` for {} and `{}` for {} would both be named {}{}. \
                     Rename one program, or give each its own --out-dir",
                    first.program,
                    first.baseline,
                    entry.program,
                    entry.baseline,
                    entry.file,
                    if first.file == entry.file { "" } else { " where case is ignored" },
                );
            }
        }
        Ok(())
    }
}

impl Entry {
    fn has_a_variants_name(&self) -> bool {
        let is_plain = !self.file.starts_with('.') && !self.file.contains(['/', '\\', ':']);
        is_plain && !self.program.is_empty() && self.file.starts_with(&self.program)
    }
}
