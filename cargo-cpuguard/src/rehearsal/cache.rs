//! Keeps what was worked out from a file, by the file's content.
//!
//! An entry starts with a checksum of the rest. One that cannot be read or written is worked out anew.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use twox_hash::XxHash3_128;

/// Beyond this the entries that were written first are removed.
const MOST_BYTES: u64 = 1 << 30;
/// A smaller file is read as quickly as its entry.
const SMALLEST_FILE: usize = 32 << 10;

fn hash(bytes: &[u8]) -> [u8; 16] {
    XxHash3_128::oneshot(bytes).to_le_bytes()
}

/// `question` tells apart the entries for one `content`.
pub fn get_or_make(
    content: &[u8],
    question: &str,
    make: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let path = (content.len() >= SMALLEST_FILE).then(|| path(content, question)).flatten();
    if let Some(answer) = path.as_deref().and_then(read) {
        return Ok(answer);
    }
    let answer = make()?;
    let _ = path.map(|path| write(&path, &answer));
    Ok(answer)
}

fn path(content: &[u8], question: &str) -> Option<PathBuf> {
    // Another build of the tool may answer otherwise.
    let tool = std::env::current_exe().ok()?.metadata().ok()?;
    let mut key = format!("{question} {} {:?}", tool.len(), tool.modified().ok()?).into_bytes();
    let parts: Vec<_> = match content.len() {
        ..0x80_0000 => vec![hash(content)],
        _ => content.par_chunks(0x40_0000).map(hash).collect(),
    };
    key.extend(parts.as_flattened());
    let name = format!("{:032x}", XxHash3_128::oneshot(&key));
    Some(dirs::cache_dir()?.join("cpuguard/rehearse").join(name))
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = fs::read(path).ok()?;
    let (checksum, answer) = bytes.split_first_chunk()?;
    (*checksum == hash(answer)).then_some(())?;
    bytes.drain(..16);
    Some(bytes)
}

fn write(path: &Path, answer: &[u8]) -> io::Result<()> {
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(&hash(answer))?;
    file.write_all(answer)?;
    file.persist(path)?;
    // Listing the folder takes as long as reading a small file, so few writes do it.
    let is_due = answer.len() > 1 << 20 || path.to_string_lossy().ends_with('0');
    if is_due { shrink(&folder, MOST_BYTES) } else { Ok(()) }
}

fn shrink(folder: &Path, mut room: u64) -> io::Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        entries.push((metadata.modified()?, metadata.len().max(4096), path));
    }
    entries.sort();
    for (_, size, path) in entries.into_iter().rev() {
        if size > room {
            fs::remove_file(path)?;
        }
        room = room.saturating_sub(size);
    }
    Ok(())
}

#[test]
fn a_damaged_entry_is_not_used_and_the_oldest_go_first() {
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| folder.path().join(name));
    write(&old, b"answer").and_then(|()| write(&new, b"answer")).unwrap();
    assert_eq!(read(&old).unwrap(), b"answer");

    let mut file = fs::File::options().append(true).open(&old).unwrap();
    file.write_all(b"!").unwrap();
    assert_eq!(read(&old), None);

    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    shrink(folder.path(), 5000).unwrap();
    assert_eq!((old.exists(), new.exists()), (false, true));
}
