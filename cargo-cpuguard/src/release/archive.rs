//! Unpacks the binaries of a wheel.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::binaries::has_binary_magic;
use super::input::{Input, LARGEST_INPUT, map};

/// Real binaries shrink to a fifth or so, and the most padded ones to a few hundredths.
const LARGEST_EXPANSION: u64 = 200;
const MOST_PARTS: usize = 100_000;

const TOO_LARGE: &str = "it unpacks to over 4 GiB, or over 200 times its size";

fn room(packed: u64) -> u64 {
    LARGEST_INPUT.min((packed * LARGEST_EXPANSION).max(64 << 20))
}

/// Writes all its files into `folder`, and nothing outside that.
pub fn extract(path: &Path, folder: &Path) -> Result<()> {
    let file = File::open(path)?;
    let (room, mut archive) =
        (room(file.metadata()?.len()), zip::ZipArchive::new(io::BufReader::new(file))?);
    ensure!(
        archive.decompressed_size().is_none_or(|size| size <= room.into()),
        "{}: {TOO_LARGE}",
        path.display()
    );
    archive.extract(folder).with_context(|| format!("cannot unpack {}", path.display()))
}

/// Members go to unnamed temporary files, so their names never reach the file system.
pub fn unpack(name: &str, bytes: &[u8]) -> Result<Vec<Input>> {
    let mut archive = zip::ZipArchive::new(io::Cursor::new(bytes))?;
    ensure!(archive.len() <= MOST_PARTS, "it has over {MOST_PARTS} members");
    let mut room = room(bytes.len() as u64);
    let mut inputs = Vec::new();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let path = String::from_utf8_lossy(member.name_raw()).into_owned();
        let mut start = Vec::new();
        member.by_ref().take(8).read_to_end(&mut start)?;
        // Java classes share the magic of universal binaries, and a text may start with "MZ".
        let is_lookalike =
            path.ends_with(".class") || start.starts_with(b"MZ") && !start.contains(&0);
        if !has_binary_magic(&start) || is_lookalike {
            continue;
        }
        let size = member.size();
        room = room.checked_sub(size).context(TOO_LARGE)?;
        let mut copy = io::BufWriter::with_capacity(1 << 20, tempfile::tempfile()?);
        copy.write_all(&start)?;
        io::copy(&mut member.take(size), &mut copy)?;
        ensure!(copy.stream_position()? == size, "{path} is not of its stated size");
        inputs.push(Input {
            name: format!("{name}: {path}"),
            member: Some(path),
            is_inner: true,
            bytes: map(&copy.into_inner()?)?,
        });
    }
    Ok(inputs)
}
