//! The files that a task has mapped privately, from `/proc`.

use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::task::Task;

pub struct Listed {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub is_executable: bool,
    /// A path that opens the file.
    pub link: PathBuf,
}

pub fn read(task: Task) -> io::Result<Vec<Listed>> {
    let (text, program) = (std::fs::read(task.path("maps"))?, task.path("exe"));
    let (own_path, own_inode) = (program.read_link()?, program.metadata()?.ino());
    let listed = |line: &[u8]| {
        let (fields, path) = line.split_at(line.iter().position(|&it| it == b'/')?);
        let fields = Vec::from_iter(str::from_utf8(fields).ok()?.split_whitespace());
        let [range, permissions, offset, _, inode] = fields[..] else { return None };
        let (number, path) =
            (|text| u64::from_str_radix(text, 16).ok(), Path::new(OsStr::from_bytes(path)));
        let (start, end) = range.split_once('-')?;
        let link = match () {
            // The list escapes some names, and some file systems give it other numbers.
            _ if path == own_path || inode.parse() == Ok(own_inode) => program.clone(),
            _ if path.exists() => path.to_owned(),
            // It has mounts of its own.
            _ => task.path("root").join(path.strip_prefix("/").ok()?),
        };
        let (addresses, is_executable) = (number(start)?..number(end)?, permissions.contains('x'));
        permissions.ends_with('p').then_some(Listed {
            addresses,
            offset: number(offset)?,
            is_executable,
            link,
        })
    };
    Ok(text.split(|&it| it == b'\n').filter_map(listed).collect())
}
