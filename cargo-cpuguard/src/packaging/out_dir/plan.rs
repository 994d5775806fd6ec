//! Works out what is to change in the folder, and refuses all that would harm what is there.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Result, ensure};

use crate::packaging::list::{LIST_FILE, List};

/// Each old name here was found in the folder itself: the list's are never used as paths.
pub struct Plan<'a> {
    staging: &'a Path,
    list: List,
    /// Worst first, so that each finds its fallback in place.
    pub written: Vec<String>,
    /// The variants of other programs.
    #[cfg_attr(not(any(target_os = "linux", target_os = "macos")), expect(dead_code))]
    pub kept: Vec<String>,
    /// Variants of these programs that this build no longer makes.
    pub stale: Vec<String>,
    pub has_other_files: bool,
}

/// The folder's list, or an empty one.
pub fn existing_list(folder: &Path, target: &str) -> Result<List> {
    let list = List::read(folder)?.unwrap_or_else(|| List::new(target));
    ensure!(
        list.target == target,
        "it holds variants for {}, and these are for {target}. Give each target its own --out-dir",
        list.target
    );
    Ok(list)
}

impl<'a> Plan<'a> {
    pub fn new(staging: &'a Path, built: &List, folder: &Path) -> Result<Plan<'a>> {
        let old = existing_list(folder, &built.target)?;
        let written = Vec::from_iter(built.variants.iter().rev().map(|entry| entry.file.clone()));
        let (mut ours, mut has_other_files) = (Vec::new(), false);
        for (name, is_folder) in entries(folder)? {
            if !is_folder && (name == LIST_FILE || old.has_file(&name)) {
                ours.push(name);
                continue;
            }
            let mut wanted = written.iter().map(String::as_str).chain([LIST_FILE]);
            ensure!(
                wanted.all(|file| file.to_lowercase() != name.to_lowercase()),
                "{name} is in the way, and {}. Move it away, or choose another --out-dir",
                if is_folder { "is a folder" } else { "no variants.json there lists it" }
            );
            has_other_files = true;
        }

        // A program whose files the user has all removed leaves the list too.
        let stays = |program: &String| {
            built.variants.iter().all(|entry| entry.program != *program)
                && old
                    .variants
                    .iter()
                    .any(|entry| entry.program == *program && ours.contains(&entry.file))
        };
        let mut list = List::new(&built.target);
        let staying = old.variants.iter().filter(|entry| stays(&entry.program));
        list.variants.extend(staying.chain(&built.variants).cloned());
        list.ensure_distinct_files()?;

        ours.retain(|name| name != LIST_FILE && !written.contains(name));
        let (kept, stale) = ours.into_iter().partition(|name| list.has_file(name));
        Ok(Plan { staging, list, written, kept, stale, has_other_files })
    }

    /// Writes the list, then the new variants, and waits for the disk: after a power cut, a
    /// renamed file could otherwise be empty.
    pub fn write_to(&self, folder: &Path) -> io::Result<()> {
        let mut list = File::create_new(folder.join(LIST_FILE))?;
        list.write_all(self.list.to_json().as_bytes())?;
        list.sync_all()?;
        for name in &self.written {
            fs::copy(self.staging.join(name), folder.join(name))?;
            File::options().write(true).open(folder.join(name))?.sync_all()?;
        }
        Ok(())
    }
}

/// Each name in `folder`, if that exists, and whether it is a folder. Sorted.
pub fn entries(folder: &Path) -> io::Result<Vec<(String, bool)>> {
    let listing = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let mut entries = Vec::new();
    for entry in listing {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        entries.push((name, entry.file_type()?.is_dir()));
    }
    entries.sort();
    Ok(entries)
}
