//! `cargo cpuguard rehearse`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use cpuguard_build::internal::Settings;
use serde::{Serialize, Serializer};

use crate::base::Answer;
use crate::binary::allowed::AllowedFeatures;
use crate::project::{self, Purpose};
use crate::rehearsal::emulator::{Emulator, Run};
use crate::rehearsal::models::{self, Role};
use crate::rehearsal::program;
use crate::rehearsal::trial::{self, Trial};

#[derive(clap::Args)]
pub struct Arguments {
    /// A Linux program to run [default: build the package's]
    file: Option<PathBuf>,
    /// Run the package's tests
    #[arg(long, conflicts_with = "file")]
    tests: bool,
    /// The CPU that it must work on [default: the manifest's baseline, else the program's record]
    #[arg(long, value_name = "FEATURES")]
    baseline: Option<String>,
    /// Also run it on these QEMU models
    #[arg(long, value_name = "MODEL", num_args = 1..)]
    cpu: Vec<String>,
    /// The emulator [default: qemu-x86_64 or qemu-aarch64]
    #[arg(long, value_name = "PROGRAM")]
    qemu: Option<PathBuf>,
    /// Stop a run after this long
    #[arg(long, value_name = "SECONDS", default_value = "600")]
    timeout: u64,
    /// Arguments for the program
    #[arg(last = true)]
    args: Vec<OsString>,
    #[command(flatten)]
    project: project::Arguments,
}

#[derive(Serialize)]
pub struct Report {
    passed: bool,
    #[serde(rename = "runs", serialize_with = "serialize_rows")]
    pub programs: Vec<Rehearsed>,
    #[serde(skip)]
    pub answer: Answer,
}

pub struct Rehearsed {
    pub name: String,
    pub allowed: AllowedFeatures,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    program: String,
    pub cpu: String,
    qemu_cpu: String,
    #[serde(flatten)]
    pub trial: Trial,
}

fn serialize_rows<S: Serializer>(programs: &[Rehearsed], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(programs.iter().flat_map(|program| &program.rows))
}

pub fn run(mut arguments: Arguments) -> Result<Report> {
    let (project, mut programs) = (std::mem::take(&mut arguments.project), Vec::new());
    if let Some(file) = &arguments.file {
        programs.push(rehearse(file, None, &project.settings()?, &arguments)?);
    } else {
        let project = project.open()?;
        let work = project.lock(Purpose::Check)?;
        let words: &[_] = if arguments.tests { &["test", "--no-run"] } else { &["build"] };
        let mut cargo = project.cargo(&work, words)?;
        let mut built = project.build(&mut cargo, arguments.tests)?;
        built.retain(|artifact| artifact.is_executable);
        ensure!(!built.is_empty(), "the package builds no program; `--tests` runs its tests");
        ensure!(
            arguments.tests || built.len() == 1,
            "the package builds several programs: choose one with `--bin`"
        );
        for artifact in &built {
            let folder = arguments.tests.then_some(artifact.folder.as_path());
            let settings = project.settings(Some(&artifact.package))?;
            programs.push(rehearse(&artifact.path, folder, &settings, &arguments)?);
        }
    }
    let rows = programs.iter().flat_map(|program| &program.rows);
    let answer = rows.map(|row| row.trial.answer).max().unwrap_or_default();
    Ok(Report { passed: answer == Answer::Yes, programs, answer })
}

fn rehearse(
    path: &Path,
    folder: Option<&Path>,
    settings: &Settings,
    arguments: &Arguments,
) -> Result<Rehearsed> {
    let program = program::read(path, arguments.baseline.as_deref(), settings)?;
    let timeout = Duration::from_secs(arguments.timeout);
    let emulator = Emulator::find(program.arch, arguments.qemu.clone(), timeout)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (run, mut rows) = (Run { program: path, arguments: &arguments.args, folder }, Vec::new());
    for model in models::choose(&emulator, &program.allowed, &arguments.cpu)? {
        // Tests of a library have no guard, and nobody ships them.
        if arguments.tests && model.role == Role::Below && !program.is_guarded {
            continue;
        }
        let trial = trial::run(&emulator, &model, run, &program)?;
        rows.push(Row { program: name.clone(), cpu: model.label, qemu_cpu: model.name, trial });
    }
    Ok(Rehearsed { name, allowed: program.allowed, rows })
}
