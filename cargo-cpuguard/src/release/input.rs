//! A file, mapped into memory.

use std::fs::File;
use std::io;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;

use super::binaries::{Binary, binaries};

/// For a file, and for all that is unpacked from one archive.
pub const LARGEST_INPUT: u64 = 4 << 30;

/// A file, or one that was unpacked from it.
pub struct Input {
    pub name: String,
    /// Its path in the archive that it came from.
    pub member: Option<String>,
    /// It is in an archive, or another file loads it. So the release itself says what it is for.
    pub is_inner: bool,
    pub(super) bytes: Mmap,
}

impl Input {
    pub fn of_file(name: String, file: &File) -> Result<Input> {
        ensure!(file.metadata()?.len() <= LARGEST_INPUT, "{name} is over the limit of 4 GiB");
        let bytes = map(file).with_context(|| format!("cannot read {name}"))?;
        Ok(Input { name, member: None, is_inner: false, bytes })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_elf(&self) -> bool {
        self.bytes.starts_with(b"\x7fELF")
    }

    pub fn binaries(&self) -> Result<Vec<Binary<'_>>> {
        binaries(&self.name, &self.bytes)
    }
}

#[allow(unsafe_code)]
pub fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: as with linkers and debuggers, nobody may rewrite the file while it is being read.
    unsafe { Mmap::map(file) }
}
