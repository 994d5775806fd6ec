//! A place in the code of a file that a run has loaded.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use object::{Object, ObjectSegment};

use crate::binary::records;
use crate::release::{Binary, Input};

pub struct Loaded {
    pub path: PathBuf,
    pub input: Input,
    pub is_guarded: bool,
    /// The offset, the size and the address of each segment.
    segments: Vec<(u64, u64, u64)>,
    /// When the file was made, and last written.
    times: [Option<SystemTime>; 2],
}

#[derive(Clone)]
pub struct Place {
    pub file: Arc<Loaded>,
    /// As the file gives it, before it is loaded.
    pub address: u64,
}

fn times(metadata: &fs::Metadata) -> [Option<SystemTime>; 2] {
    [metadata.created().ok(), metadata.modified().ok()]
}

impl Loaded {
    pub fn new(path: PathBuf, file: &File) -> Result<Loaded> {
        let input = Input::of_file(path.display().to_string(), file)?;
        let times = times(&file.metadata()?);
        let mut loaded = Loaded { path, input, is_guarded: false, segments: Vec::new(), times };
        let binary = loaded.binary()?;
        let segments = binary.file.segments();
        let segments = segments.map(|it| (it.file_range().0, it.file_range().1, it.address()));
        (loaded.segments, loaded.is_guarded) =
            (segments.collect(), records::read(&binary).is_ok_and(|all| !all.is_empty()));
        Ok(loaded)
    }

    pub fn binary(&self) -> Result<Binary<'_>> {
        ensure!(self.input.bytes().starts_with(b"\x7fELF"), "it is not an ELF file");
        Ok(self.input.binaries()?.remove(0))
    }

    /// Whether it was written over since, so that its bytes can no longer be read.
    pub fn is_rewritten(&self) -> bool {
        let now = fs::metadata(&self.path).map(|metadata| times(&metadata));
        now.is_ok_and(|[made, written]| made == self.times[0] && written != self.times[1])
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    pub fn address(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|it| offset.wrapping_sub(it.0) < it.1)?;
        Some(segment.2.wrapping_add(offset - segment.0))
    }

    pub fn offset(&self, address: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|it| address.wrapping_sub(it.2) < it.1)?;
        Some(segment.0.wrapping_add(address - segment.2))
    }
}
