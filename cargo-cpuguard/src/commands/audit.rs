//! `cargo cpuguard audit`

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cpuguard_build::internal::{Baseline, Settings, parse};
use cpuguard_rt::Arch;
use object::Object;
use serde_json::json;

use crate::binary::allowed::AllowedFeatures;
use crate::binary::image::architecture;
use crate::release::{self, Binary, Input};
use crate::report::output::{Answer, Report};
use crate::{analysis::audit_binary, binary::records, project};

#[derive(clap::Args)]
pub struct Arguments {
    /// Executables, shared libraries, .node files or wheels [default: build the package and audit what it makes]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// The most that the files may need [default: the manifest's, else each file's record, else its target's]
    #[arg(long, value_name = "FEATURES")]
    baseline: Option<String>,
    #[command(flatten)]
    project: project::Arguments,
}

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

pub fn run(arguments: Arguments) -> Result<Report> {
    let Arguments { files, options, baseline, project } = arguments;
    let mut work = Vec::new();
    if files.is_empty() {
        let project = project.open()?;
        for artifact in project.build(&mut project.cargo(&["build"]), false)? {
            work.push((artifact.path, project.settings(Some(&artifact.package))?));
        }
    } else {
        let settings = if project.has_manifest() {
            project.open()?.settings(None)?
        } else {
            Settings::default()
        };
        work.extend(files.into_iter().map(|file| (file, settings.clone())));
    }
    let mut report = Report::default();
    let mut audited = Vec::new();
    for (file, settings) in work {
        let inputs = release::open(&file)?;
        ensure!(!inputs.is_empty(), "{} holds no executable or library", file.display());
        audited.extend(audit(
            &inputs,
            baseline.as_deref().map(|text| (text, "--baseline")),
            &settings,
            options,
            &mut report,
        )?);
    }
    report.json = json!({ "passed": report.answer == Answer::Yes, "files": audited });
    Ok(report)
}

/// Adds the verdicts on one file's binaries to `report`, and returns them as JSON. `baseline` is a
/// text and the option that gave it.
pub fn audit(
    inputs: &[Input],
    baseline: Option<(&str, &str)>,
    settings: &Settings,
    options: Options,
    report: &mut Report,
) -> Result<Vec<serde_json::Value>> {
    const MOST_LISTED: usize = 4;
    let mut binaries = Vec::new();
    for input in inputs {
        binaries.extend(input.binaries()?);
    }
    // A wheel may carry launchers for other systems, and a universal binary an old half.
    let arches = Vec::from_iter(binaries.iter().filter_map(|binary| architecture(&binary.file)));
    if !arches.is_empty() {
        binaries.retain(|binary| architecture(&binary.file).is_some());
    }
    ensure!(!binaries.is_empty(), "{} holds no executable or library", inputs[0].name);
    let imported: HashSet<Vec<u8>> =
        binaries.iter().filter(|_| inputs[0].is_bundled).flat_map(imports).collect();

    let (mut audited, is_brief) = (Vec::new(), binaries.len() > MOST_LISTED && !options.details);
    for binary in &binaries {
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
        let mut limit = AllowedFeatures::of(binary, arch, &records, baseline.as_ref(), settings)?;
        if inputs[0].is_bundled && binaries.len() > 1 {
            limit.allow_named_variant(arch, &binary.name);
        }
        let findings =
            audit_binary::find(binary, limit, &records, &imported, settings, options.details);
        audited.push(crate::report::audit::write(
            &findings.with_context(|| format!("cannot audit {}", binary.name))?,
            options,
            is_brief,
            report,
        ));
    }
    if is_brief {
        crate::report::audit::write_passes(&audited, report);
    }
    Ok(audited)
}

fn imports(binary: &Binary) -> Vec<Vec<u8>> {
    let imports = binary.file.imports().into_iter().flatten().map_while(Result::ok);
    let names = imports.filter_map(|import| import.name().into_name());
    let is_macho = binary.file.format() == object::BinaryFormat::MachO;
    names
        .map(|name| name.strip_prefix(b"_").filter(|_| is_macho).unwrap_or(name).to_vec())
        .collect()
}
