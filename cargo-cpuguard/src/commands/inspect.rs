//! `cargo cpuguard inspect`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use cpuguard_rt::Arch;
use serde::{Serialize, Serializer};

use crate::base::machine::{live, verdict};
use crate::base::{Answer, Features};
use crate::binary::fallback;
use crate::binary::records::{self, Record};
use crate::{pasted, release};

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

#[derive(Serialize)]
pub struct Report {
    /// Most files have only one record.
    #[serde(flatten)]
    first: Box<Description>,
    /// By all the records together.
    requires: BTreeSet<String>,
    pub records: Vec<Described>,
    #[serde(rename = "runs")]
    pub outcome: Outcome,
    pub falls_back_to: Option<String>,
    pub missing: Features,
    pub unknown: BTreeSet<String>,
    /// Whether the user named a machine. If not, this one is judged, and any outcome is fine.
    #[serde(skip)]
    pub is_asked: bool,
}

#[derive(Serialize)]
pub struct Described {
    #[serde(flatten)]
    pub description: Description,
    pub requires: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Description {
    pub file: String,
    pub program: String,
    pub version: String,
    pub target: Option<String>,
    pub cpu: Option<String>,
    pub built_for: Option<String>,
    pub on_missing: Option<String>,
    pub fallback: Option<String>,
    pub help: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Runs,
    FallsBack,
    MayRun,
    LacksFeatures,
    /// The machine's, for which the file has no code.
    OtherArchitecture(Arch),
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
    let targets = records.iter().map(|(_, record)| record.get("target"));
    let (arch, machine) = match (&arguments.from, &arguments.cpu) {
        (Some(path), _) => pasted::read(path)?,
        (_, Some(name)) => pasted::cpu_name::machine(name, &targets.collect())?,
        _ => live(),
    };

    // Of a universal binary, only one half runs.
    let runs_there = |record: &&Record| {
        record.arch() == arch || (record.arch(), arch) == (Arch::X86, Arch::X86_64)
    };
    let relevant = Vec::from_iter(records.iter().map(|(_, record)| record).filter(runs_there));
    let verdict = verdict(arch, relevant.iter().map(|record| record.required()).collect(), machine);
    let missing = Features::new(arch, verdict.missing);
    let mut unknown = BTreeSet::from_iter(relevant.iter().flat_map(|record| record.unrecognised()));
    unknown.extend(arch.table().names(verdict.unknown).map(str::to_owned));
    let falls_back_to = (!missing.is_empty())
        .then(|| fallback::first_that_runs(&arguments.file, machine))
        .flatten();
    let outcome = match () {
        _ if falls_back_to.is_some() => Outcome::FallsBack,
        _ if relevant.is_empty() => Outcome::OtherArchitecture(arch),
        _ if !missing.is_empty() => Outcome::LacksFeatures,
        _ if !unknown.is_empty() => Outcome::MayRun,
        _ => Outcome::Runs,
    };

    let records = Vec::from_iter(records.iter().map(|(file, record)| describe(file, record)));
    Ok(Report {
        first: Box::new(records[0].description.clone()),
        requires: records.iter().flat_map(|record| record.requires.clone()).collect(),
        records,
        outcome,
        falls_back_to,
        missing,
        unknown,
        is_asked: arguments.from.is_some() || arguments.cpu.is_some(),
    })
}

fn describe(file: &str, record: &Record) -> Described {
    let optional = |key| Some(record.get(key)).filter(|value| !value.is_empty());
    let description = Description {
        file: file.to_owned(),
        program: record.get("program"),
        version: record.get("version"),
        target: optional("target"),
        cpu: optional("cpu"),
        built_for: optional("built-for"),
        on_missing: optional("on-missing"),
        fallback: optional("fallback"),
        help: optional("help"),
    };
    Described { description, requires: record.requires() }
}

impl Outcome {
    pub fn answer(self) -> Answer {
        match self {
            Outcome::Runs | Outcome::FallsBack => Answer::Yes,
            Outcome::MayRun => Answer::CannotTell,
            Outcome::LacksFeatures | Outcome::OtherArchitecture(_) => Answer::No,
        }
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let answer = self.answer();
        (answer != Answer::CannotTell).then_some(answer == Answer::Yes).serialize(serializer)
    }
}
