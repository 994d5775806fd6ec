//! What an audit finds in one binary, with names.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use cpuguard_build::internal::Settings;
use cpuguard_rt::{Arch, Set, record_section};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;

use super::classify::{Class, Classified, Use, classify};
use super::decode::{describe, follow};
use super::program::Program;
use super::root::Root;
use crate::binary::allowed::AllowedFeatures;
use crate::binary::image::{self, Image};
use crate::binary::records::Record;
use crate::binary::symbols::{Owner, Symbols, demangle};
use crate::release::Binary;
use crate::report::output::printable;

/// How hosts enter the modules that they load.
const MODULE_ENTRIES: [&str; 4] =
    ["PyInit_", "PyModExport_", "napi_register_module_v", "node_register_module_v"];

pub struct Findings {
    pub file: String,
    pub arch: Arch,
    pub limit: AllowedFeatures,
    /// Above the baseline, and demanded by the ELF note or by the file's guard.
    pub isa_note: Set,
    pub guard: Set,
    /// By class and owner.
    pub groups: Vec<Group>,
}

pub struct Group {
    pub class: Class,
    /// The manifest's reason for letting it pass.
    pub exception: Option<String>,
    pub owner: Owner,
    pub features: Set,
    pub functions: usize,
    /// One, or with `--details` all.
    pub examples: Vec<Example>,
}

pub struct Example {
    pub function: String,
    pub features: Set,
    pub address: u64,
    pub instruction: String,
    /// From a root to the function, if no sure check is on the way.
    pub path: Vec<String>,
}

/// `imported` is what the other binaries of a wheel import.
pub fn find(
    binary: &Binary,
    limit: AllowedFeatures,
    records: &[Record],
    imported: &HashSet<Vec<u8>>,
    settings: &Settings,
    lists_all: bool,
) -> Result<Findings> {
    let image = image::read(&binary.file)?;
    let above = image.arch.table().all() - limit.allowed;
    let progress = progress_bar(&binary.name, &image);
    let program = Program::new(&image, above, &progress);

    let exports = &image.tables.exports;
    let is_entry =
        |name: &[u8]| MODULE_ENTRIES.iter().any(|start| name.starts_with(start.as_bytes()));
    let has_known_callers =
        exports.iter().any(|export| is_entry(&export.name) || imported.contains(&*export.name));
    let is_used = |name: &[u8]| {
        image.tables.is_library && (!has_known_callers || is_entry(name) || imported.contains(name))
    };
    let classified = classify(&program, is_used, &guard_hooks(&program));

    let symbols =
        if classified.uses.is_empty() { Symbols::default() } else { Symbols::new(&binary.file) };
    let (mut groups, mut positions) = (Vec::<Group>::new(), HashMap::new());
    let owners: Vec<Owner> = classified
        .uses
        .par_iter()
        .map(|found| symbols.owner(program.functions[found.function].range.start))
        .collect();
    for (found, owner) in classified.uses.iter().zip(owners) {
        let start = program.functions[found.function].range.start;
        let excuses =
            |function: &str| symbols.name(start).contains(function) || owner.name == function;
        let exception = settings
            .exceptions
            .iter()
            .find(|exception| found.class != Class::Dispatched && excuses(&exception.function));
        let exception = exception.map(|exception| exception.reason.clone());
        let position = *positions
            .entry((found.class as u8, exception.clone(), owner.clone()))
            .or_insert_with(|| {
                groups.push(Group {
                    class: found.class,
                    exception,
                    owner,
                    features: Set::EMPTY,
                    functions: 0,
                    examples: Vec::new(),
                });
                groups.len() - 1
            });
        let group = &mut groups[position];
        (group.features, group.functions) = (group.features | found.features, group.functions + 1);
        if lists_all || group.examples.is_empty() {
            group.examples.push(example(&program, &classified, &symbols, found));
        }
    }
    groups.sort_by_key(|group| (group.class, std::cmp::Reverse(group.functions)));
    // An export's own `require` stops that function alone.
    let guard = records
        .iter()
        .filter(|record| record.get("on-missing").is_empty())
        .map(Record::required)
        .reduce(|all, next| if image.tables.is_library { all & next } else { all | next });
    Ok(Findings {
        file: binary.name.clone(),
        arch: image.arch,
        limit,
        isa_note: image.tables.isa_note & above,
        guard: guard.unwrap_or_default() & above,
        groups,
    })
}

/// It is drawn on a terminal alone, and only for work that takes a while.
fn progress_bar(name: &str, image: &Image) -> ProgressBar {
    const SHORTEST: u64 = 16 << 20;
    let bytes = image
        .sections
        .iter()
        .filter(|section| section.is_code)
        .map(|section| section.bytes.len() as u64)
        .sum();
    let Some(style) = ProgressStyle::with_template("{spinner} {bar:30} {wide_msg}")
        .ok()
        .filter(|_| bytes > SHORTEST)
    else {
        return ProgressBar::hidden();
    };
    let bar = ProgressBar::new(bytes)
        .with_style(style)
        .with_message(printable(name))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// The entries that hand the core a guard, which points to its record. The guard's own probe is no
/// sign that the program chooses code at run time.
fn guard_hooks(program: &Program) -> Vec<u64> {
    const GUARD_SIZE: u64 = 256;
    let image = program.image;
    let is_record = |address| {
        image.section(address).is_some_and(|section| {
            [record_section!(elf), record_section!(pe), "__cpuguard"].contains(&section.name)
        })
    };
    let is_guard = |&address: &u64| {
        (address..address.saturating_add(GUARD_SIZE))
            .step_by(8)
            .filter_map(|slot| image.slots.find(slot))
            .any(|at| is_record(image.tables.pointers[at].1))
    };
    let is_hook = |address: &u64| {
        program
            .function_at(*address)
            .map(|index| &program.functions[index])
            .is_some_and(|stub| stub.is_stub() && stub.targets.iter().any(is_guard))
    };
    image.tables.entries.iter().map(|entry| entry.0).filter(is_hook).collect()
}

fn example(program: &Program, classified: &Classified, symbols: &Symbols, found: &Use) -> Example {
    let (image, function) = (program.image, &program.functions[found.function]);
    let mut best = (true, u64::MAX);
    follow(image, function.range.clone(), function.is_whole, false, |instruction| {
        if instruction.features.meets(found.features) {
            best = best.min((instruction.is_ordinary, instruction.address));
        }
    });
    let path = classified.path(found.function).filter(|_| found.class != Class::Dispatched).map(
        |(root, functions)| {
            let root = match root {
                Root::Entry(kind) => kind.to_owned(),
                Root::Export(at) => format!("export {}", demangle(&image.tables.exports[at].name)),
            };
            std::iter::once(root)
                .chain(
                    functions
                        .iter()
                        .map(|&index| symbols.name(program.functions[index].range.start)),
                )
                .collect()
        },
    );
    Example {
        function: symbols.name(function.range.start),
        features: found.features,
        address: best.1,
        instruction: describe(image, best.1).1,
        path: path.unwrap_or_default(),
    }
}
