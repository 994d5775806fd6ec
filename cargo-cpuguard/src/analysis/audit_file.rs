//! Audits the binaries of one file, each against the baseline that applies to it.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use cpuguard_build::internal::{Baseline, Settings, parse};
use cpuguard_rt::Arch;
use object::Object;

use super::audit_binary;
pub use super::audit_binary::Options;
use super::findings::{AuditedBinary, AuditedFile};
use crate::binary::allowed::AllowedFeatures;
use crate::binary::image::architecture;
use crate::binary::records;
use crate::release::{Binary, Input};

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
    let imported: HashSet<Vec<u8>> = binaries
        .iter()
        .filter(|(input, _)| input.member.is_some())
        .flat_map(|(_, binary)| imports(binary))
        .collect();

    let mut audited = Vec::new();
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
        let found = audit_binary::audit(binary, allowed, &records, &imported, &exceptions, options)
            .with_context(|| format!("cannot audit {}", binary.name))?;
        let module = input.member.as_deref().filter(|_| binaries.len() > 1).map(without_extensions);
        audited.push(AuditedBinary { module, ..found });
    }
    Ok(AuditedFile { binaries: audited })
}

/// A module's extensions name a Python and a platform, and so differ from wheel to wheel.
fn without_extensions(path: &str) -> String {
    let name = path.rfind('/').map_or(0, |at| at + 1);
    path[..path[name..].find('.').filter(|&at| at > 0).map_or(path.len(), |at| name + at)]
        .to_owned()
}

fn imports(binary: &Binary) -> Vec<Vec<u8>> {
    let imports = binary.file.imports().into_iter().flatten().map_while(Result::ok);
    let names = imports.filter_map(|import| import.name().into_name());
    let is_macho = binary.file.format() == object::BinaryFormat::MachO;
    names
        .map(|name| name.strip_prefix(b"_").filter(|_| is_macho).unwrap_or(name).to_vec())
        .collect()
}
