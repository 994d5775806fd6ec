//! Reads QEMU's log of system calls and signals, which tells what was loaded and where a fault was.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSegment};

use crate::rehearsal::outcome::{Fault, Outcome, Unseen};
use crate::rehearsal::place::{Loaded, Place};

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

pub fn read(log: &File, program: &Path) -> Outcome {
    let (mut opened, mut mappings, mut start_of_code, mut fault) =
        (HashMap::new(), Vec::new(), None, None);
    let (mut unfinished, mut outcome) = (String::new(), Outcome::default());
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
        } else if line.contains(" execve(") {
            outcome.unseen.insert(Unseen::OtherPrograms);
        } else if let (Some((_, rest)), Some(descriptor)) =
            (call.split_once('"').filter(|(name, _)| name.contains(" open")), result)
        {
            let path = rest.rsplit_once('"').map_or(rest, |it| it.0);
            outcome.unseen.extend((path == "/proc/cpuinfo").then_some(Unseen::Cpuinfo));
            opened.insert(descriptor, PathBuf::from(path));
        } else if let (Some((_, rest)), Some(start)) = (call.split_once(" mmap("), result)
            && let [_, Some(length), _, _, descriptor, Some(offset)] =
                Vec::from_iter(rest.split(',').map(number))[..]
            && let Some(file) = descriptor.and_then(|descriptor| opened.get(&descriptor))
        {
            mappings.push(Mapping { start, length, file: file.clone(), offset });
        }
    }
    let place = |fault| place(fault, &mappings, program, start_of_code);
    outcome.fault = fault.map(|fault| place(fault).map_or(Fault::OutsideAnyFile, Fault::At));
    outcome.loaded = mappings.into_iter().map(|mapping| mapping.file).collect();
    outcome
}

fn place(fault: u64, mappings: &[Mapping], program: &Path, start: Option<u64>) -> Option<Place> {
    let mapping = mappings.iter().rfind(|it| fault.wrapping_sub(it.start) < it.length);
    let path = mapping.map_or(program, |mapping| &mapping.file);
    let file = Arc::new(Loaded::new(path.to_owned(), &File::open(path).ok()?).ok()?);
    let address = match mapping {
        Some(mapping) => file.address(fault - mapping.start + mapping.offset)?,
        None => {
            let binary = file.binary().ok()?;
            let code = binary.file.segments().find(|it| it.permissions().executable())?;
            Some(fault.checked_sub(start?)?).filter(|&it| it < code.size())? + code.address()
        }
    };
    Some(Place { file, address })
}
