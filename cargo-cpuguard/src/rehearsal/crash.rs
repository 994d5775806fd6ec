//! Traces an illegal instruction to its file and function, from QEMU's log.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use cpuguard_rt::Set;
use object::{Object, ObjectSegment};

use crate::analysis::decode::{Flow, describe};
use crate::base::UNREAD;
use crate::binary::image;
use crate::binary::symbols::Symbols;
use crate::release;

pub struct Crash {
    /// An instruction that faults on every CPU, such as `ud2`.
    pub is_trap: bool,
    pub features: Set,
    /// The instruction, its function and its file.
    pub place: String,
}

struct Mapping {
    start: u64,
    length: u64,
    file: PathBuf,
    offset: u64,
}

fn number(text: &str) -> Option<u64> {
    let text = text.trim();
    text.strip_prefix("0x")
        .map_or_else(|| text.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
}

pub fn trace(log: &File, program: &Path) -> Option<Crash> {
    let (mut opened, mut mappings, mut start_of_code, mut fault) =
        (HashMap::new(), Vec::new(), None, None);
    let mut unfinished = String::new();
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let mut line = String::from_utf8_lossy(&line).into_owned();
        // A table of the memory map comes between an `mmap` and its result.
        if let Some((call, _)) = line.split_once("page layout changed") {
            unfinished = call.to_owned();
        } else if line.starts_with(" = ") {
            line.insert_str(0, &std::mem::take(&mut unfinished));
        }
        let (call, result) =
            line.rsplit_once(") = ").map_or(("", None), |(call, result)| (call, number(result)));
        if let Some(address) = line.strip_prefix("start_code") {
            start_of_code = start_of_code.or(number(address));
        } else if let Some((_, rest)) = line.split_once("--- SIGILL") {
            // A handler may raise it again, with no address.
            fault = rest
                .split_once("si_addr=")
                .and_then(|(_, rest)| number(rest.split('}').next()?))
                .or(fault);
        } else if let (Some((_, rest)), Some(descriptor)) =
            (call.split_once('"').filter(|(name, _)| name.contains(" open")), result)
        {
            opened.insert(descriptor, PathBuf::from(rest.rsplit_once('"')?.0));
        } else if let (Some((_, rest)), Some(start)) = (call.split_once(" mmap("), result)
            && let [_, length, _, _, descriptor, offset] =
                Vec::from_iter(rest.split(',').map(number))[..]
            && let Some(file) = descriptor.and_then(|descriptor| opened.get(&descriptor))
        {
            mappings.push(Mapping { start, length: length?, file: file.clone(), offset: offset? });
        }
    }
    let fault = fault?;
    let mapping =
        mappings.iter().rfind(|mapping| fault.wrapping_sub(mapping.start) < mapping.length);
    let path = mapping.map_or(program, |mapping| &mapping.file);
    let inputs = release::open(path).ok()?;
    let binaries = inputs.first()?.binaries().ok()?;
    let file = &binaries.first()?.file;
    let address = match mapping {
        Some(mapping) => file.segments().find_map(|segment| {
            let within =
                (fault - mapping.start + mapping.offset).checked_sub(segment.file_range().0)?;
            (within < segment.file_range().1).then(|| segment.address() + within)
        })?,
        None => {
            fault.checked_sub(start_of_code?)?
                + file.segments().find(|segment| segment.permissions().executable())?.address()
        }
    };
    let image = image::read(file).ok().filter(|image| image.is_code(address))?;
    let (instruction, text) = describe(&image, address);
    let function = image
        .tables
        .bounds
        .iter()
        .find(|bounds| bounds.contains(&address))
        .map_or(address, |bounds| bounds.start);
    let place = format!(
        "`{text}` in {} ({}, {address:#x})",
        Symbols::new(file).name(function),
        path.file_name()?.display()
    );
    Some(Crash {
        is_trap: instruction.flow == Flow::Stop,
        features: instruction.features - UNREAD,
        place,
    })
}
