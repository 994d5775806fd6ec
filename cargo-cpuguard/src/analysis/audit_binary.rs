//! Audits one binary, and puts names to what it finds.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use cpuguard_build::internal::{Exception, as_level};
use cpuguard_rt::{Arch, Machine, Set};
use rayon::prelude::*;

use super::classify::{Classified, classify};
use super::decode::{Code, describe};
use super::findings::{AuditedBinary, ByClass, Check, Demand, Example, Finding, Fix};
use super::program::Program;
use super::progress::progress_bar;
use super::root::{Importers, Root, roots};
use super::strings::strings;
use super::uses::{Class, Use};
use super::values::{Cpu, Told};
use crate::base::machine::verdict;
use crate::base::{Answer, Features, UNREAD};
use crate::binary::allowed::AllowedFeatures;
use crate::binary::image;
use crate::binary::records::Record;
use crate::binary::symbols::{Owner, Symbols, demangle};
use crate::release::Binary;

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

/// A binary, and what it is held to.
pub struct Subject<'a> {
    pub binary: &'a Binary<'a>,
    pub arch: Arch,
    pub allowed: AllowedFeatures,
    pub records: Vec<Record<'a>>,
    pub exceptions: Vec<&'a Exception>,
    /// How an exception would name it, if it is an inner file of a release.
    pub module: Option<String>,
}

impl Subject<'_> {
    pub fn cpu(&self) -> Cpu {
        Cpu { arch: self.arch, features: self.allowed.all }
    }
}

/// Also gives what its exports tell about the CPU, and the exports for which alone it does not pass.
pub fn audit(
    subject: &Subject,
    importers: &Importers,
    told: &Told,
    is_imported: bool,
    options: Options,
) -> Result<(AuditedBinary, Told, HashSet<Vec<u8>>)> {
    let Subject { binary, allowed, records, exceptions, .. } = subject;
    let image = image::read(&binary.file)?;
    let (arch, above) = (image.arch, (image.arch.table().all() - allowed.all) | UNREAD);
    let progress = progress_bar(&binary.name, &image);
    let program = Program::new(&image, &image, above, &progress);

    let classified =
        classify(&program, subject.cpu(), &roots(&program, importers), told, is_imported);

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
    let fails_at_start = findings.iter().any(|it| it.answer != Answer::Yes && it.at_start);
    let open_exports =
        classified.open_exports.iter().filter(|_| !fails_at_start && exception.is_none());
    let open_exports = open_exports.map(|&at| image.tables.exports[at].name.to_vec()).collect();
    let audited = AuditedBinary {
        file: binary.name.clone(),
        arch,
        answer: findings.iter().map(|found| found.answer).fold(demands, Answer::max),
        exception: exception.map(|exception| exception.reason.clone()),
        module: subject.module.clone(),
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
        baseline: allowed.baseline.clone(),
        baseline_from: allowed.source.clone(),
        findings,
    };
    Ok((audited, classified.tells, open_exports))
}

/// The uses by class and owner, the gravest first, and among those what runs at start-up.
fn findings(
    program: &Program,
    classified: &Classified,
    symbols: &Symbols,
    exceptions: &[&Exception],
    options: Options,
) -> Vec<Finding> {
    let (arch, uses) = (program.image.arch, &classified.uses);
    let start = |used: &Use| program.functions[used.function].range.start;
    let owners: Vec<Owner> = uses.par_iter().map(|used| symbols.owner(start(used))).collect();
    let (mut findings, mut positions) = (Vec::<Finding>::new(), HashMap::new());
    for (used, owner) in uses.iter().zip(owners) {
        let excuses =
            |function: &str| symbols.name(start(used)).contains(function) || owner.name == function;
        let exception = exceptions
            .iter()
            .find(|exception| {
                used.class < Class::Dispatched && exception.function.as_deref().is_none_or(excuses)
            })
            .map(|exception| exception.reason.clone());
        let key = (used.class as u8, exception.clone(), owner.clone());
        let position = *positions.entry(key).or_insert_with(|| {
            let answer = match used.class {
                _ if exception.is_some() => Answer::Yes,
                Class::Required => Answer::No,
                Class::Unread => Answer::CannotTell,
                Class::Unknown => Answer::of(!options.strict),
                Class::Dispatched | Class::Unused => Answer::Yes,
            };
            let at_start = classified.path(used).is_some_and(|path| path.0.runs_at_start());
            findings.push(Finding {
                exception,
                at_start,
                ..Finding::new(arch, used.class, owner, answer)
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
        if finding.owner.name.is_empty() {
            let is_nameless = |it: &&Use| it.class == Class::Required && !symbols.has(start(it));
            finding.strings =
                strings(program, uses.iter().filter(is_nameless).map(|it| it.function));
            finding.owner = Owner::by_strings(&finding.strings);
        }
        let has_wrong_check = finding.examples[0].wrong_check.is_some();
        finding.fix = Some(Fix::new(arch, &finding.owner, finding.features.set, has_wrong_check));
    }
    findings.sort_by_key(|finding| (finding.class, !finding.at_start));
    findings
}

fn example(program: &Program, classified: &Classified, symbols: &Symbols, found: &Use) -> Example {
    let (image, function) = (program.image, &program.functions[found.function]);
    let mut best = (true, u64::MAX);
    image.follow(function.range.clone(), function.is_whole, |instruction| {
        if instruction.features.meets(found.features) {
            best = best.min((instruction.is_ordinary, instruction.address));
        }
    });
    let path = classified.path(found).map(|(root, functions)| {
        let root = match root {
            Root::Entry(kind) => kind.to_owned(),
            Root::Module(at)
            | Root::Export(at)
            | Root::Imported(at)
            | Root::Chosen(at)
            | Root::Presumed(at) => {
                format!("export {}", demangle(&image.tables.exports[at].name))
            }
        };
        std::iter::once(root)
            .chain(
                functions.iter().map(|&index| symbols.name(program.functions[index].range.start)),
            )
            .collect()
    });
    Example {
        function: symbols.name(function.range.start),
        features: Features::new(image.arch, found.features),
        address: best.1,
        instruction: describe(image, best.1).1,
        wrong_check: found.wrong_check.map(|check| Check {
            tested: Features::new(image.arch, check.tested),
            inverted: check.is_inverted,
        }),
        path: path.unwrap_or_default(),
    }
}
