//! Audits the binaries of one release together, each against the baseline that applies to it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use cpuguard_build::internal::{Baseline, Settings, parse};
use cpuguard_rt::Arch;
use object::Object;

pub use super::audit_binary::Options;
use super::audit_binary::{self, Subject};
use super::findings::{AuditedBinary, AuditedFile, Class};
use super::importers::call_classes;
use super::root::Importers;
use super::values::Told;
use crate::binary::allowed::AllowedFeatures;
use crate::binary::image::{self, architecture};
use crate::binary::records;
use crate::release::Input;

type Names = HashSet<Vec<u8>>;

/// `baseline` is a text and the option that gave it.
pub fn audit(
    inputs: &[Input],
    baseline: Option<(&str, &str)>,
    settings: &Settings,
    options: Options,
) -> Result<AuditedFile> {
    let mut binaries = Vec::new();
    for input in inputs {
        binaries.extend(input.binaries()?.into_iter().map(|binary| (input, binary)));
    }
    // A wheel may carry launchers for other systems, and a universal binary an old half.
    let arches =
        Vec::from_iter(binaries.iter().filter_map(|(_, binary)| architecture(&binary.file)));
    if !arches.is_empty() {
        binaries.retain(|(_, binary)| architecture(&binary.file).is_some());
    }
    ensure!(!binaries.is_empty(), "{} holds no executable or library", inputs[0].name);

    let mut subjects = Vec::new();
    for (input, binary) in &binaries {
        let (arch, records) =
            (architecture(&binary.file).unwrap_or(Arch::Other), records::read(binary)?);
        let is_for_other_half = |text: &str| {
            parse(arch, text).is_err() && arches.iter().any(|&other| parse(other, text).is_ok())
        };
        let baseline = baseline.filter(|(text, _)| arch != Arch::Other && !is_for_other_half(text));
        let baseline = baseline
            .map(|(text, option)| Baseline::parse(arch, text, option))
            .transpose()
            .map_err(anyhow::Error::msg)?;
        let allowed = AllowedFeatures::of(binary, arch, &records, baseline.as_ref(), settings)?;
        let path = input.member.as_ref().unwrap_or(&input.name);
        let exceptions = Vec::from_iter(settings.exceptions.iter().filter(|it| it.is_for(path)));
        let module = (input.is_inner && binaries.len() > 1).then(|| without_extensions(path));
        subjects.push(Subject { binary, arch, allowed, records, exceptions, module });
    }
    Ok(AuditedFile { binaries: Release::new(&subjects).audit(options)? })
}

/// Binaries that may import from each other.
struct Release<'a> {
    subjects: &'a [Subject<'a>],
    /// For each.
    imports: Vec<Names>,
    imported: Names,
}

impl<'a> Release<'a> {
    fn new(subjects: &'a [Subject<'a>]) -> Release<'a> {
        let of = |subject: &Subject| {
            if subjects.len() > 1 { subject.binary.imports().collect() } else { Names::new() }
        };
        let imports = Vec::from_iter(subjects.iter().map(of));
        Release { subjects, imported: imports.iter().flatten().cloned().collect(), imports }
    }

    fn importers(&self, at: usize) -> Importers<'_> {
        let Subject { module, binary, .. } = &self.subjects[at];
        let is_program = binary.file.section_by_name(".interp").is_some();
        let names = (module.is_some() || is_program).then_some(&self.imported);
        Importers { names, checked: HashMap::new() }
    }

    /// Each comes after those that it imports from, and with whether any imports from it.
    fn providers_first(&self) -> Vec<(usize, bool)> {
        let mut providers = HashMap::new();
        for (at, subject) in self.subjects.iter().enumerate().filter(|_| !self.imported.is_empty())
        {
            let exports = subject.binary.exports().filter(|name| self.imported.contains(name));
            providers.extend(exports.map(|name| (name, at)));
        }
        let all = HashSet::<usize>::from_iter(providers.values().copied());
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.subjects.len()]);
        let mut pending = Vec::from_iter((0..self.subjects.len()).rev().map(|at| (at, false)));
        while let Some((at, is_ready)) = pending.pop() {
            if is_ready {
                order.push((at, all.contains(&at)));
            } else if !std::mem::replace(&mut is_seen[at], true) {
                let needed = self.imports[at].iter().filter_map(|name| providers.get(name));
                pending.push((at, true));
                pending.extend(
                    std::collections::BTreeSet::from_iter(needed)
                        .into_iter()
                        .map(|&it| (it, false)),
                );
            }
        }
        order
    }

    fn audit(&self, options: Options) -> Result<Vec<AuditedBinary>> {
        let audit = |at: usize, importers: &Importers, told: &Told, is_imported| {
            let subject = &self.subjects[at];
            audit_binary::audit(subject, importers, told, is_imported, options)
                .with_context(|| format!("cannot audit {}", subject.binary.name))
        };
        let (mut told, mut audits) = (HashMap::<&str, Told>::new(), Vec::new());
        for (at, is_imported) in self.providers_first() {
            let told = told.entry(self.subjects[at].arch.name()).or_default();
            let (audited, tells, open_exports) = audit(at, &self.importers(at), told, is_imported)?;
            told.add(tells);
            audits.push((at, audited, open_exports));
        }
        // A library may leave the check to the files that call it.
        for (at, audited, open_exports) in &mut audits {
            let (told, importers) = (&told[self.subjects[*at].arch.name()], self.importers(*at));
            let checked = self.checked_calls(*at, open_exports, told)?;
            if importers.names.is_some() && !checked.is_empty() {
                *audited = audit(*at, &Importers { checked, ..importers }, told, false)?.0;
            }
        }
        audits.sort_by_key(|audit| audit.0);
        Ok(audits.into_iter().map(|audit| audit.1).collect())
    }

    /// Those of a library's `exports` that are called only behind a check, and whether one is presumed.
    fn checked_calls(
        &self,
        library: usize,
        exports: &Names,
        told: &Told,
    ) -> Result<HashMap<Vec<u8>, bool>> {
        let mut classes = HashMap::<Vec<u8>, Class>::new();
        for (at, subject) in self.subjects.iter().enumerate() {
            if subject.arch == self.subjects[library].arch && !self.imports[at].is_disjoint(exports)
            {
                let image = image::read(&subject.binary.file)?;
                for (name, class) in
                    call_classes(&image, exports, subject.cpu(), &self.importers(at), told)
                {
                    classes.entry(name).and_modify(|it| *it = class.min(*it)).or_insert(class);
                }
            }
        }
        classes.retain(|_, class| *class >= Class::Unknown);
        Ok(classes.into_iter().map(|(name, class)| (name, class == Class::Unknown)).collect())
    }
}

/// A module's extensions name a Python and a platform, and so differ from wheel to wheel.
fn without_extensions(path: &str) -> String {
    let name = path.rfind('/').map_or(0, |at| at + 1);
    path[..path[name..].find('.').filter(|&at| at > 0).map_or(path.len(), |at| name + at)]
        .to_owned()
}
