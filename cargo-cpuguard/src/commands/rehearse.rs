//! `cargo cpuguard rehearse`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cpuguard_build::internal::{Baseline, Settings, list};
use cpuguard_rt::guard::EXIT_CODE;
use cpuguard_rt::{Arch, Set};
use serde_json::json;

use crate::binary::allowed::AllowedFeatures;
use crate::binary::image::architecture;
use crate::rehearsal::emulator::{Emulator, Ending, Run};
use crate::rehearsal::models::{self, Model, Role};
use crate::report::output::{Answer, Report};
use crate::{binary::records, project, rehearsal::crash, release};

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

/// What a program's records say.
struct Guarded {
    arch: Arch,
    limit: AllowedFeatures,
    is_guarded: bool,
    required: Set,
    fallback: Option<PathBuf>,
}

struct Row {
    answer: Answer,
    result: &'static str,
    detail: String,
}

pub fn run(mut arguments: Arguments) -> Result<Report> {
    let (project, mut programs) = (std::mem::take(&mut arguments.project), Vec::new());
    if let Some(file) = &arguments.file {
        programs.push((
            file.clone(),
            None,
            if project.has_manifest() {
                project.open()?.settings(None)?
            } else {
                Settings::default()
            },
        ));
    } else {
        let project = project.open()?;
        let mut cargo =
            project.cargo(if arguments.tests { &["test", "--no-run"] } else { &["build"] });
        for built in project
            .build(&mut cargo, arguments.tests)?
            .into_iter()
            .filter(|built| built.is_executable)
        {
            programs.push((
                built.path,
                arguments.tests.then_some(built.folder),
                project.settings(Some(&built.package))?,
            ));
        }
        ensure!(!programs.is_empty(), "the package builds no program; `--tests` runs its tests");
        ensure!(
            arguments.tests || programs.len() == 1,
            "the package builds several programs: choose one with `--bin`"
        );
    }

    let (mut report, mut rows) = (Report::default(), Vec::new());
    for (program, folder, settings) in &programs {
        let guarded = read(program, arguments.baseline.as_deref(), settings)?;
        let emulator = Emulator::find(
            guarded.arch,
            arguments.qemu.clone(),
            Duration::from_secs(arguments.timeout),
        )?;
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        report.line(format!(
            "{name}, with the baseline {} from {}:",
            guarded.limit.name, guarded.limit.source
        ));
        for model in models::choose(&emulator, &guarded.limit, &arguments.cpu)? {
            // Tests of a library have no guard, and nobody ships them.
            if arguments.tests && model.role == Role::Below && !guarded.is_guarded {
                continue;
            }
            let run = Run { program, arguments: &arguments.args, folder: folder.as_deref() };
            let Row { answer, result, detail } = rehearse(&emulator, &model, run, &guarded)?;
            report.verdict(
                answer,
                &format!("  {result:14}"),
                format!("{:26} {detail}", model.label).trim_end(),
            );
            rows.push(json!({ "program": name, "cpu": model.label, "qemu_cpu": model.name, "result": result, "ok": answer == Answer::Yes, "detail": detail }));
        }
    }
    report.json = json!({ "passed": report.answer == Answer::Yes, "runs": rows });
    Ok(report)
}

fn read(program: &Path, baseline: Option<&str>, settings: &Settings) -> Result<Guarded> {
    let inputs = release::open(program)?;
    let binaries = inputs
        .iter()
        .filter(|input| !input.is_bundled)
        .map(|input| input.binaries())
        .next()
        .transpose()?
        .unwrap_or_default();
    let binary =
        binaries.first().filter(|binary| binary.file.format() == object::BinaryFormat::Elf);
    let (binary, arch) = binary
        .and_then(|binary| Some((binary, architecture(&binary.file)?)))
        .context("only Linux programs for x86-64 and AArch64 can be rehearsed")?;
    let records = records::read(binary)?;
    let fallback =
        records.iter().map(|record| record.get("fallback")).find(|name| !name.is_empty());
    let baseline = baseline
        .map(|text| Baseline::parse(arch, text, "--baseline"))
        .transpose()
        .map_err(anyhow::Error::msg)?;
    Ok(Guarded {
        arch,
        limit: AllowedFeatures::of(binary, arch, &records, baseline.as_ref(), settings)?,
        is_guarded: !records.is_empty(),
        required: records.iter().map(|record| record.required()).collect(),
        fallback: fallback
            .and_then(|name| Some(program.canonicalize().ok()?.with_file_name("").join(name)))
            .filter(|path| path.is_file()),
    })
}

fn rehearse(emulator: &Emulator, model: &Model, run: Run, guarded: &Guarded) -> Result<Row> {
    let row = |answer, result, detail| Ok(Row { answer, result, detail });
    let cannot_emulate =
        |features| row(Answer::CannotTell, "not emulated", format!("this QEMU lacks {features}"));
    if !model.lacks.is_empty() {
        return cannot_emulate(list(guarded.arch, model.lacks));
    }
    // `exec` would leave the emulator, so the chain is followed here.
    let mut chain = Vec::<(PathBuf, Guarded)>::new();
    loop {
        let last = chain.last().map_or(guarded, |(_, guarded)| guarded);
        let Some(next) = last.fallback.clone().filter(|_| !model.features.contains(last.required))
        else {
            break;
        };
        if chain.len() == cpuguard_rt::fallback::LONGEST_CHAIN {
            return row(Answer::No, "refused", "the fallbacks form a cycle".to_owned());
        }
        let guarded = read(&next, None, &Settings::default())
            .with_context(|| format!("cannot follow the fallback {}", next.display()))?;
        chain.push((next, guarded));
    }
    let run = Run { program: chain.last().map_or(run.program, |(path, _)| path), ..run };
    let outcome = emulator.run(Some(&model.name), &run)?;
    let missing = outcome.errors.lines().find_map(|line| line.strip_prefix("  missing:   "));
    let fell_back = chain
        .last()
        .map(|(path, _)| format!("to {}", path.file_name().unwrap_or_default().display()));
    match (outcome.ending, missing) {
        (Ending::Exited(0), _) => match fell_back {
            Some(detail) => row(Answer::Yes, "fell back", detail),
            None if model.role == Role::Below && !guarded.is_guarded => {
                row(Answer::Yes, "ran", "it has no guard, so other input may crash it".to_owned())
            }
            None => row(Answer::Yes, "ran", model.note.clone()),
        },
        (Ending::Exited(EXIT_CODE), Some(missing)) if model.role == Role::Baseline => {
            let features =
                cpuguard_build::internal::parse(guarded.arch, missing).unwrap_or_default().named;
            match guarded.limit.allowed.contains(features) {
                true => cannot_emulate(missing.to_owned()),
                false => row(
                    Answer::No,
                    "refused",
                    format!("it needs more than its baseline: {missing}"),
                ),
            }
        }
        (Ending::Exited(EXIT_CODE), Some(missing)) => {
            row(Answer::Yes, "refused", format!("missing: {missing}"))
        }
        (Ending::IllegalInstruction, _) => match crash::trace(&outcome.log, run.program) {
            Some(crash) if crash.is_trap => row(
                Answer::CannotTell,
                "crashed",
                format!("the program's own trap, not the CPU's fault: {}", crash.place),
            ),
            Some(crash)
                if model.role == Role::Baseline
                    && !crash.features.is_empty()
                    && guarded.limit.allowed.contains(crash.features) =>
            {
                cannot_emulate(crash.place)
            }
            Some(crash) if crash.features.is_empty() => {
                row(Answer::No, "crashed", format!("illegal instruction: {}", crash.place))
            }
            Some(crash) => row(
                Answer::No,
                "crashed",
                format!(
                    "needs {}: {}",
                    list(guarded.arch, crash.features - model.features),
                    crash.place
                ),
            ),
            None => {
                row(Answer::No, "crashed", "an illegal instruction, outside any file".to_owned())
            }
        },
        (Ending::TimedOut, _) => row(
            Answer::CannotTell,
            "timed out",
            "give it arguments that make it finish, or a longer --timeout".to_owned(),
        ),
        (ending, _) => {
            let (result, how) = if let Ending::Exited(code) = ending {
                ("failed", format!("exit code {code}"))
            } else {
                ("crashed", outcome.status)
            };
            let said = outcome
                .errors
                .lines()
                .rfind(|line| !line.trim().is_empty())
                .map_or(String::new(), |line| {
                    format!(": {}", String::from_iter(line.chars().take(100)))
                });
            // Wrong results, as from LZCNT, show only by comparison.
            match emulator.run(None, &run)?.ending {
                Ending::Exited(0) => row(
                    Answer::No,
                    result,
                    format!("{how}, though it succeeds on the emulator's best CPU{said}"),
                ),
                _ => row(Answer::CannotTell, result, format!("{how}, as on any CPU{said}")),
            }
        }
    }
}
