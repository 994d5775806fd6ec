//! `cargo cpuguard build`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use cpuguard_build::internal::{BASELINE_VARIABLE, Baseline, Flags};
use cpuguard_rt::{Arch, Set};
use serde_json::{Value, json};

use super::audit;
use crate::project::{self, Project};
use crate::report::output::{Answer, Report, names};
use crate::{binary::records, release};

#[derive(clap::Args)]
pub struct Arguments {
    /// The baselines, such as `x86-64-v4 x86-64-v3 x86-64`
    #[arg(long, num_args = 1..=cpuguard_rt::fallback::LONGEST_CHAIN, required = true, value_name = "BASELINE")]
    variants: Vec<String>,
    /// Where to write them [default: target/cpuguard/<triple>]
    #[arg(long, value_name = "FOLDER")]
    out_dir: Option<PathBuf>,
    #[command(flatten)]
    audit: audit::Options,
    #[command(flatten)]
    project: project::Arguments,
}

struct Variant {
    baseline: Baseline,
    /// What follows the program's name in its file's name.
    suffix: String,
}

pub fn run(arguments: Arguments) -> Result<Report> {
    let project = arguments.project.open()?;
    let arch = Arch::of_triple(&project.target);
    ensure!(arch != Arch::Other, "cpuguard cannot check the CPU on {}", project.target);
    let variants = ordered(arch, &arguments.variants)?;
    let work = project.metadata.target_directory.as_std_path().join("cpuguard");
    let folder = arguments.out_dir.unwrap_or_else(|| work.join(&project.target));
    fs::create_dir_all(&work)?;
    // Nothing reaches the folder until every variant has passed.
    let staging = tempfile::tempdir_in(&work)?;

    let (mut report, mut listed, mut audited) = (Report::default(), Vec::new(), Vec::new());
    for (at, variant) in variants.iter().enumerate() {
        let next = variants.get(at + 1).map(|next| next.suffix.as_str());
        let mut cargo = project.cargo(&["build"]);
        cargo
            .arg("--target-dir")
            .arg(work.join("build"))
            .env_remove("RUSTFLAGS")
            .env_remove("CPUGUARD_NEXT_VARIANT");
        cargo.env(
            "CARGO_ENCODED_RUSTFLAGS",
            flags(arch, &variant.baseline, project.rustflags()?).join("\x1f"),
        );
        cargo
            .env(BASELINE_VARIABLE, &variant.baseline.text)
            .envs(next.map(|suffix| ("CPUGUARD_NEXT_VARIANT", suffix)));
        for program in
            project.build(&mut cargo, false)?.into_iter().filter(|artifact| artifact.is_executable)
        {
            let extension = if project.target.contains("windows") { ".exe" } else { "" };
            let file = format!("{}{}{extension}", program.name, variant.suffix);
            let fallback = next.map(|suffix| format!("{}{suffix}", program.name));
            let requires = chained_requirement(&program.path, fallback.as_deref())?;
            if matches!(arch, Arch::X86_64 | Arch::Aarch64) {
                audited.extend(audit_as(
                    &file,
                    &program,
                    variant,
                    &project,
                    arguments.audit,
                    &mut report,
                )?);
            }
            fs::copy(&program.path, staging.path().join(&file))?;
            let fallback = fallback.map(|name| name + extension);
            listed.push(json!({ "program": program.name, "file": file, "baseline": variant.baseline.text, "requires": requires, "fallback": fallback }));
        }
    }
    ensure!(!listed.is_empty(), "the package builds no program, and only programs can fall back");
    let list = json!({ "target": project.target, "variants": listed });
    if report.answer == Answer::Yes {
        fs::write(staging.path().join("variants.json"), format!("{list:#}\n"))?;
        install(staging.path(), &folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        report.line(if audited.is_empty() {
            "Only x86-64 and AArch64 code can be audited."
        } else {
            ""
        });
        report.line(format!(
            "Wrote {} programs and variants.json to {}",
            listed.len(),
            folder.display()
        ));
    } else {
        report.line("Nothing was written, since a variant exceeds its baseline.");
    }
    report.json = list;
    report.json["folder"] = json!((report.answer == Answer::Yes).then(|| folder.to_string_lossy()));
    report.json["audit"] = json!(audited);
    Ok(report)
}

fn audit_as(
    file: &str,
    program: &project::Artifact,
    variant: &Variant,
    project: &Project,
    options: audit::Options,
    report: &mut Report,
) -> Result<Vec<Value>> {
    let mut inputs = release::open(&program.path)?;
    inputs.iter_mut().for_each(|input| input.name = file.to_owned());
    audit::audit(
        &inputs,
        Some((&variant.baseline.text, "--variants")),
        &project.settings(Some(&program.package))?,
        options,
        report,
    )
}

/// Best first. That one has the program's own name.
fn ordered(arch: Arch, texts: &[String]) -> Result<Vec<Variant>> {
    let parse =
        |text: &String| Baseline::parse(arch, text, "--variants").map_err(|error| anyhow!(error));
    let mut baselines = texts.iter().map(parse).collect::<Result<Vec<_>>>()?;
    baselines.sort_by_key(|baseline| {
        (std::cmp::Reverse(baseline.allowed(arch).rows().count()), baseline.allowed(arch))
    });
    for pair in baselines.windows(2) {
        ensure!(
            pair[0].allowed(arch) != pair[1].allowed(arch),
            "the variants `{}` and `{}` are the same",
            pair[0].text,
            pair[1].text
        );
    }
    ensure!(
        baselines.iter().all(|baseline| !baseline.allowed(arch).is_empty()),
        "a variant is empty"
    );
    let variant = |(at, baseline): (usize, Baseline)| {
        let words = Vec::from_iter(baseline.text.split([',', '+']).flat_map(str::split_whitespace));
        Variant {
            suffix: if at == 0 {
                String::new()
            } else {
                format!("-{}", words.join("-").to_lowercase())
            },
            baseline,
        }
    };
    Ok(baselines.into_iter().enumerate().map(variant).collect())
}

/// The user's flags, with the variant's CPU in place of theirs.
fn flags(arch: Arch, baseline: &Baseline, users: Vec<String>) -> Vec<String> {
    let (table, Flags { mut others, features, .. }) = (arch.table(), Flags::parse(&users));
    let wanted = baseline.spec.enforced(table);
    // Only on these are levels CPU names too.
    let level = table
        .level_of(baseline.allowed(arch) | table.lowest_level())
        .filter(|_| matches!(arch, Arch::X86_64 | Arch::Powerpc64));
    others.extend(level.map(|level| format!("-Ctarget-cpu={}", table.levels.str(level))));
    let from_level: Set = level.map_or(table.lowest_level(), |level| table.level_sets[level]);
    let is_cpu_feature =
        |name: &str| table.feature(name.as_bytes()).or(table.level(name.as_bytes())).is_some();
    let kept = features
        .iter()
        .filter(|(on, name)| !on || !is_cpu_feature(name))
        .map(|(on, name)| format!("{}{name}", if *on { '+' } else { '-' }));
    let features = Vec::from_iter(
        names(arch, wanted - from_level).iter().map(|name| format!("+{name}")).chain(kept),
    );
    others
        .extend((!features.is_empty()).then(|| format!("-Ctarget-feature={}", features.join(","))));
    others
}

/// What the program requires, once it is sure to start `fallback` on a CPU without that.
fn chained_requirement(program: &Path, fallback: Option<&str>) -> Result<Vec<String>> {
    let inputs = release::open(program)?;
    let binaries = inputs[0].binaries()?;
    let records = records::read(binaries.first().context("the program is empty")?)?;
    let is_chained =
        records.iter().all(|record| fallback.is_none_or(|name| record.get("fallback") == name));
    ensure!(
        is_chained && !records.is_empty(),
        "{} cannot fall back: put #[cpuguard::main] on its `main`, and no guard in its libraries",
        program.display()
    );
    Ok(std::collections::BTreeSet::from_iter(records.iter().flat_map(|record| record.requires()))
        .into_iter()
        .collect())
}

/// Each file is replaced whole, so one that is running, or is a link, comes to no harm.
fn install(staging: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(staging)? {
        let (entry, copy) = (entry?, tempfile::NamedTempFile::new_in(folder)?.into_temp_path());
        fs::copy(entry.path(), &copy)?;
        copy.persist(folder.join(entry.file_name()))?;
    }
    Ok(())
}

#[test]
fn other_flags_are_kept() {
    let flags = |arch, baseline, users: &str| {
        flags(
            arch,
            &Baseline::parse(arch, baseline, "").unwrap(),
            users.split_whitespace().map(str::to_owned).collect(),
        )
        .join(" ")
    };
    assert_eq!(
        flags(
            Arch::X86_64,
            "x86-64-v2+adx",
            "--cfg tokio -C target-cpu=native -C target-feature=+crt-static,+avx2 -C opt-level=2"
        ),
        "--cfg tokio -C opt-level=2 -Ctarget-cpu=x86-64-v2 -Ctarget-feature=+adx,+crt-static"
    );
    assert_eq!(
        flags(Arch::Aarch64, "armv8.2-a+dotprod", ""),
        "-Ctarget-feature=+crc,+dotprod,+lse,+rdm"
    );
}
