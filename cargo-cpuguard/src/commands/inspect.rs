//! `cargo cpuguard inspect`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use cpuguard_build::internal::parse;
use cpuguard_rt::fallback::LONGEST_CHAIN;
use cpuguard_rt::verdict::Overrides;
use cpuguard_rt::{Arch, Machine, Needs, judge};
use serde_json::{Value, json};

use super::host;
use crate::binary::records::{self, Record};
use crate::report::output::{Answer, Report, names};
use crate::{binary::allowed, pasted, release};

#[derive(clap::Args)]
pub struct Arguments {
    /// An executable, library or wheel
    file: PathBuf,
    /// Judge it on the machine in this text, as `host --from` reads it
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Judge it on this level, list of features or rustc CPU name
    #[arg(long, value_name = "NAME", conflicts_with = "from")]
    cpu: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<Report> {
    let inputs = release::open(&arguments.file)?;
    let mut records = Vec::new();
    for input in &inputs {
        for binary in input.binaries()? {
            records.extend(
                records::read(&binary)?.into_iter().map(|record| (binary.name.clone(), record)),
            );
        }
    }
    ensure!(
        !records.is_empty(),
        "{} has no cpuguard record: it was built without a guard. `cargo cpuguard audit` reads its machine code",
        arguments.file.display()
    );
    let (arch, machine) = match (&arguments.from, &arguments.cpu) {
        (Some(path), _) => pasted::read(path)?,
        (_, Some(name)) => named_cpu(name, records.iter().map(|(_, record)| record))?,
        _ => host::live(),
    };

    let mut report = Report::default();
    let described: Vec<Value> =
        records.iter().map(|(name, record)| describe(name, record, &mut report)).collect();
    // Of a universal binary, only one half runs.
    let runs_there = |record: &&Record| {
        record.arch() == arch || (record.arch(), arch) == (Arch::X86, Arch::X86_64)
    };
    let relevant: Vec<&Record> =
        records.iter().map(|(_, record)| record).filter(runs_there).collect();
    let needs = Needs {
        required: relevant.iter().map(|record| record.required()).collect(),
        ..Needs::default()
    };
    let missing = names(arch, judge(arch, &needs, machine, &Overrides::default()).missing);
    let present = names(arch, machine.present);
    let is_settled =
        |name: &String| present.contains(&name.as_str()) || missing.contains(&name.as_str());
    let unknown: BTreeSet<String> = relevant
        .iter()
        .flat_map(|record| record.requires())
        .filter(|name| !is_settled(name))
        .collect();

    let is_asked = arguments.from.is_some() || arguments.cpu.is_some();
    let place = if is_asked { "that CPU" } else { "this machine" };
    let fallback =
        (!missing.is_empty()).then(|| fallback_that_runs(&arguments.file, &machine)).flatten();
    let (answer, word, rest) = match () {
        _ if fallback.is_some() => (
            Answer::Yes,
            "Falls back",
            format!(
                " to {} on {place}, which lacks: {}",
                fallback.as_deref().unwrap_or_default(),
                missing.join(" ")
            ),
        ),
        _ if relevant.is_empty() => {
            (Answer::No, "Does not run", format!(" on {place}, which is {}.", arch.name()))
        }
        _ if !missing.is_empty() => {
            (Answer::No, "Does not run", format!(" on {place}, which lacks: {}", missing.join(" ")))
        }
        _ if !unknown.is_empty() => (
            Answer::CannotTell,
            "May run",
            format!(
                " on {place}, of which this is unknown: {}",
                Vec::from_iter(unknown.clone()).join(" ")
            ),
        ),
        _ => (Answer::Yes, "Runs", format!(" on {place}.")),
    };
    report.verdict(answer, word, rest);
    if !is_asked {
        report.answer = Answer::Yes;
    }

    report.json = described[0].clone();
    let requires: BTreeSet<String> =
        records.iter().flat_map(|(_, record)| record.requires()).collect();
    report.json["requires"] = json!(requires);
    report.json["records"] = json!(described);
    report.json["runs"] = json!((answer != Answer::CannotTell).then_some(answer == Answer::Yes));
    report.json["falls_back_to"] = json!(fallback);
    report.json["missing"] = json!(missing);
    report.json["unknown"] = json!(unknown);
    Ok(report)
}

/// The name of the first program in a file's chain of fallbacks that has all that it needs.
fn fallback_that_runs(file: &Path, machine: &Machine) -> Option<String> {
    let mut file = file.canonicalize().ok()?;
    for _ in 0..=LONGEST_CHAIN {
        let inputs = release::open(&file).ok()?;
        let binaries = inputs.first()?.binaries().ok()?;
        let records = records::read(binaries.first()?).ok()?;
        let Some(refusing) =
            records.iter().find(|record| !machine.present.contains(record.required()))
        else {
            return Some(file.file_name()?.to_string_lossy().into_owned());
        };
        let name = Some(refusing.get("fallback")).filter(|name| !name.is_empty())?;
        file = [name.clone(), name + ".exe"]
            .iter()
            .map(|name| file.with_file_name("").join(name))
            .find(|path| path.is_file())?
            .canonicalize()
            .ok()?;
    }
    None
}

fn describe(file: &str, record: &Record, report: &mut Report) -> Value {
    report.line(format!("{file}: {} {}", record.get("program"), record.get("version")));
    let mut described =
        json!({ "file": file, "program": record.get("program"), "version": record.get("version") });
    for key in ["target", "cpu", "built-for", "requires", "on-missing", "fallback", "help"] {
        let value = record.get(key);
        if !value.is_empty() || key == "requires" {
            let shown = if value.is_empty() { "nothing beyond its target" } else { &value };
            report.line(format!("  {:12}{shown}", key.replace('-', " ") + ":"));
        }
        described[key.replace('-', "_")] = json!((!value.is_empty()).then_some(value));
    }
    described["requires"] = json!(record.requires());
    described
}

/// The CPU that `name` means on the first of the records' architectures that knows it.
fn named_cpu<'a>(
    name: &str,
    records: impl Iterator<Item = &'a Record<'a>>,
) -> Result<(Arch, Machine)> {
    let targets: BTreeSet<String> = records.map(|record| record.get("target")).collect();
    let mut problem = String::new();
    for compiler in targets.iter().filter_map(|target| allowed::compiler(target)).take(8) {
        let arch = Arch::of_triple(&compiler.target);
        let features = parse(arch, name).map(|spec| spec.enabled(arch.table())).or_else(|error| {
            compiler
                .probe(&[format!("-Ctarget-cpu={}", name.to_lowercase())])
                .map(|probed| probed.enabled)
                .map_err(|_| error)
        });
        match features {
            Ok(features) => return Ok((arch, Machine::with(arch, features))),
            Err(error) => problem = error,
        }
    }
    Err(anyhow!("--cpu is no CPU name that rustc knows, and: {problem}"))
}
