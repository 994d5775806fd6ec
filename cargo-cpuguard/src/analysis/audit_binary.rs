//! Audits one binary, and puts names to what it finds.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use cpuguard_build::internal::{Exception, as_level};
use cpuguard_rt::{Machine, Set, record_section};
use rayon::prelude::*;

use super::classify::{Class, Classified, Use, classify};
use super::decode::{describe, follow};
use super::findings::{AuditedBinary, ByClass, Demand, Example, Finding, Fix};
use super::program::Program;
use super::progress::progress_bar;
use super::root::Root;
use crate::base::machine::verdict;
use crate::base::{Answer, Features, UNREAD};
use crate::binary::allowed::AllowedFeatures;
use crate::binary::image;
use crate::binary::records::Record;
use crate::binary::symbols::{Owner, Symbols, demangle};
use crate::release::Binary;

/// How hosts enter the modules that they load.
const MODULE_ENTRIES: [&str; 4] =
    ["PyInit_", "PyModExport_", "napi_register_module_v", "node_register_module_v"];

#[derive(clap::Args, Clone, Copy, Default)]
#[group(id = "audit")]
pub struct Options {
    /// Fail on unknown uses too
    #[arg(long)]
    pub strict: bool,
    /// List every function that uses a feature above the baseline
    #[arg(long)]
    pub details: bool,
}

/// `imported` is what the other binaries of a wheel import.
pub fn audit(
    binary: &Binary,
    allowed: AllowedFeatures,
    records: &[Record],
    imported: &HashSet<Vec<u8>>,
    exceptions: &[&Exception],
    options: Options,
) -> Result<AuditedBinary> {
    let image = image::read(&binary.file)?;
    let (arch, above) = (image.arch, (image.arch.table().all() - allowed.all) | UNREAD);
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
    let findings = findings(&program, &classified, &symbols, exceptions, options);

    // An export's own `require` stops that function alone.
    let required = records
        .iter()
        .filter(|record| record.get("on-missing").is_empty())
        .map(Record::required)
        .reduce(|all, next| if image.tables.is_library { all & next } else { all | next });
    let guard =
        verdict(arch, required.unwrap_or_default(), Machine::with(arch, allowed.all)).missing;
    let isa_note = image.tables.isa_note & above;
    let counted = |class| {
        findings.iter().filter(move |found| found.class == class && found.exception.is_none())
    };
    let exception = exceptions.iter().find(|exception| exception.function.is_none());
    let demands = Answer::of((isa_note | guard).is_empty() || exception.is_some());
    Ok(AuditedBinary {
        file: binary.name.clone(),
        arch,
        answer: findings.iter().map(|found| found.answer).fold(demands, Answer::max),
        exception: exception.map(|exception| exception.reason.clone()),
        module: None,
        features: ByClass::new(|class| {
            Features::new(arch, counted(class).map(|found| found.features.set).collect())
        }),
        counts: ByClass::new(|class| counted(class).map(|found| found.functions).sum()),
        isa_note: Demand {
            features: Features::new(arch, isa_note),
            level: as_level(arch, isa_note | allowed.given, Set::EMPTY),
        },
        guard: Demand {
            features: Features::new(arch, guard),
            level: as_level(arch, allowed.given, (allowed.all | guard) - allowed.given),
        },
        baseline: allowed.baseline,
        baseline_from: allowed.source,
        findings,
    })
}

/// The uses by class and owner, the gravest and largest first.
fn findings(
    program: &Program,
    classified: &Classified,
    symbols: &Symbols,
    exceptions: &[&Exception],
    options: Options,
) -> Vec<Finding> {
    let arch = program.image.arch;
    let start = |used: &Use| program.functions[used.function].range.start;
    let owners: Vec<Owner> =
        classified.uses.par_iter().map(|used| symbols.owner(start(used))).collect();
    let (mut findings, mut positions) = (Vec::<Finding>::new(), HashMap::new());
    for (used, owner) in classified.uses.iter().zip(owners) {
        let excuses =
            |function: &str| symbols.name(start(used)).contains(function) || owner.name == function;
        let exception = exceptions
            .iter()
            .find(|exception| {
                used.class != Class::Dispatched && exception.function.as_deref().is_none_or(excuses)
            })
            .map(|exception| exception.reason.clone());
        let key = (used.class as u8, exception.clone(), owner.clone());
        let position = *positions.entry(key).or_insert_with(|| {
            let answer = match used.class {
                _ if exception.is_some() => Answer::Yes,
                Class::Required => Answer::No,
                Class::Unread => Answer::CannotTell,
                Class::Unknown => Answer::of(!options.strict),
                Class::Dispatched => Answer::Yes,
            };
            findings.push(Finding {
                class: used.class,
                owner,
                features: Features::new(arch, Set::EMPTY),
                functions: 0,
                answer,
                exception,
                fix: None,
                examples: Vec::new(),
            });
            findings.len() - 1
        });
        let finding = &mut findings[position];
        finding.features.set |= used.features;
        finding.functions += 1;
        if options.details || finding.examples.is_empty() {
            finding.examples.push(example(program, classified, symbols, used));
        }
    }
    for finding in findings.iter_mut().filter(|finding| finding.class == Class::Required) {
        finding.fix = Some(Fix::new(arch, &finding.owner, finding.features.set));
    }
    findings.sort_by_key(|finding| (finding.class, std::cmp::Reverse(finding.functions)));
    findings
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
        features: Features::new(image.arch, found.features),
        address: best.1,
        instruction: describe(image, best.1).1,
        path: path.unwrap_or_default(),
    }
}
