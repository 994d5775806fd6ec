//! Unpacks the binaries of a wheel.

use std::io::{self, Read, Seek, Write};

use anyhow::{Context, Result, ensure};

use super::binaries::has_binary_magic;
use super::input::{Input, LARGEST_INPUT, map};

/// Real binaries shrink to a fifth or so, and the most padded ones to a few hundredths.
const LARGEST_EXPANSION: u64 = 200;
const MOST_PARTS: usize = 100_000;

/// Members go to unnamed temporary files, so their names never reach the file system.
pub fn unpack(name: &str, bytes: &[u8]) -> Result<Vec<Input>> {
    let mut archive = zip::ZipArchive::new(io::Cursor::new(bytes))?;
    ensure!(archive.len() <= MOST_PARTS, "it has over {MOST_PARTS} members");
    let mut room = LARGEST_INPUT.min((bytes.len() as u64 * LARGEST_EXPANSION).max(64 << 20));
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
        room = room
            .checked_sub(size)
            .context("it unpacks to over 4 GiB, or over 200 times its size")?;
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
