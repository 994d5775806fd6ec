//! Opens a file as the binaries in it: itself, the halves of a universal binary, or a wheel's members.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memmap2::Mmap;
use object::FileKind;
use object::read::archive::ArchiveFile;
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};

/// For a file, and for all that is unpacked from one archive.
const LARGEST_INPUT: u64 = 4 << 30;
/// Real binaries shrink to a fifth or so, and the most padded ones to a few hundredths.
const LARGEST_EXPANSION: u64 = 200;
const MOST_PARTS: usize = 100_000;

/// A file, or one that was unpacked from it.
pub struct Input {
    pub name: String,
    pub is_bundled: bool,
    bytes: Mmap,
}

pub struct Binary<'a> {
    pub name: String,
    pub file: object::File<'a>,
}

pub fn open(path: &Path) -> Result<Vec<Input>> {
    let name = path.display().to_string();
    // Opening a named pipe would wait for a writer.
    let metadata = std::fs::metadata(path).with_context(|| format!("cannot open {name}"))?;
    ensure!(metadata.is_file(), "{name} is not a regular file");
    ensure!(metadata.len() <= LARGEST_INPUT, "{name} is over the limit of 4 GiB");
    let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
    let bytes = map(&file).with_context(|| format!("cannot read {name}"))?;
    match bytes.starts_with(b"PK") {
        true => unpack(&name, &bytes)
            .with_context(|| format!("{name} is a damaged or oversized archive")),
        false => Ok(vec![Input { name, is_bundled: false, bytes }]),
    }
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: as with linkers and debuggers, nobody may rewrite the file while it is being read.
    unsafe { Mmap::map(file) }
}

fn has_binary_magic(start: &[u8]) -> bool {
    let magics: [&[u8]; 6] = [
        b"\x7fELF",
        b"MZ",
        b"\xcf\xfa\xed\xfe",
        b"\xce\xfa\xed\xfe",
        b"\xca\xfe\xba\xbe",
        b"\xca\xfe\xba\xbf",
    ];
    magics.iter().any(|magic| start.starts_with(magic))
}

/// Members go to unnamed temporary files, so their names never reach the file system.
fn unpack(name: &str, bytes: &[u8]) -> Result<Vec<Input>> {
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
            is_bundled: true,
            bytes: map(&copy.into_inner()?)?,
        });
    }
    Ok(inputs)
}

impl Input {
    pub fn binaries(&self) -> Result<Vec<Binary<'_>>> {
        binaries(&self.name, &self.bytes)
    }
}

pub fn binaries<'a>(name: &str, bytes: &'a [u8]) -> Result<Vec<Binary<'a>>> {
    if !has_binary_magic(bytes) && !bytes.starts_with(b"!<arch>") {
        bail!("{name} has an unknown format: it is not ELF, PE, Mach-O or a wheel");
    }
    let damaged = |error: object::Error| anyhow!("{name} is damaged: {error}");
    let parts = parts(bytes).map_err(damaged)?;
    // Parts that overlap could multiply the work.
    ensure!(
        parts.iter().map(|(_, part)| part.len()).sum::<usize>() <= bytes.len(),
        "{name} is damaged: its parts overlap"
    );
    let parse = |(suffix, part): (String, &'a [u8])| {
        Ok(Binary { name: format!("{name}{suffix}"), file: object::File::parse(part)? })
    };
    parts.into_iter().map(parse).collect::<Result<_, _>>().map_err(damaged)
}

fn parts(bytes: &[u8]) -> object::Result<Vec<(String, &[u8])>> {
    fn slices<'a>(
        arches: &[impl FatArch],
        bytes: &'a [u8],
    ) -> object::Result<Vec<(String, &'a [u8])>> {
        let slice = |arch: &_| {
            Ok((
                format!(" ({:?})", FatArch::architecture(arch)).to_lowercase(),
                FatArch::data(arch, bytes)?,
            ))
        };
        arches.iter().map(slice).collect()
    }
    match FileKind::parse(bytes)? {
        FileKind::MachOFat32 => slices(MachOFatFile32::parse(bytes)?.arches(), bytes),
        FileKind::MachOFat64 => slices(MachOFatFile64::parse(bytes)?.arches(), bytes),
        FileKind::Archive => {
            let mut objects = ArchiveFile::parse(bytes)?
                .members()
                .map(|member| Ok((String::new(), member?.data(bytes)?)))
                .collect::<object::Result<Vec<_>>>()?;
            objects.retain(|(_, member)| object::File::parse(*member).is_ok());
            Ok(objects)
        }
        _ => Ok(vec![(String::new(), bytes)]),
    }
}
