//! One run of a program on one model, and what its ending means.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use cpuguard_build::internal::{Settings, list};
use cpuguard_rt::Machine;
use cpuguard_rt::guard::EXIT_CODE;
use serde::{Serialize, Serializer};

use super::crash;
use super::emulator::{Emulator, Ending, Run};
use super::models::{Model, Role};
use super::program::{self, Program};
use crate::base::Answer;
use crate::base::machine::verdict;

#[derive(Serialize)]
pub struct Trial {
    pub result: Ended,
    #[serde(rename = "ok", serialize_with = "serialize_as_bool")]
    pub answer: Answer,
    pub detail: String,
}

#[derive(Clone, Copy)]
pub enum Ended {
    Ran,
    FellBack,
    Refused,
    Crashed,
    Failed,
    NotEmulated,
    TimedOut,
}

impl fmt::Display for Ended {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Ended::Ran => "ran",
            Ended::FellBack => "fell back",
            Ended::Refused => "refused",
            Ended::Crashed => "crashed",
            Ended::Failed => "failed",
            Ended::NotEmulated => "not emulated",
            Ended::TimedOut => "timed out",
        })
    }
}

impl Serialize for Ended {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn serialize_as_bool<S: Serializer>(answer: &Answer, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bool(*answer == Answer::Yes)
}

pub fn run(emulator: &Emulator, model: &Model, run: Run, program: &Program) -> Result<Trial> {
    let row = |answer, result, detail| Ok(Trial { answer, result, detail });
    let cannot_emulate = |features| {
        row(Answer::CannotTell, Ended::NotEmulated, format!("this QEMU lacks {features}"))
    };
    if !model.lacks.is_empty() {
        return cannot_emulate(list(program.arch, model.lacks));
    }
    let runs_with = |features, required| {
        verdict(program.arch, required, Machine::with(program.arch, features)).surely_runs()
    };
    // `exec` would leave the emulator, so the chain is followed here.
    let mut chain = Vec::<(PathBuf, Program)>::new();
    loop {
        let last = chain.last().map_or(program, |(_, program)| program);
        let Some(next) =
            last.fallback.clone().filter(|_| !runs_with(model.features, last.required))
        else {
            break;
        };
        if chain.len() == cpuguard_rt::platform::restart::LONGEST_CHAIN {
            return row(Answer::No, Ended::Refused, "the fallbacks form a cycle".to_owned());
        }
        let program = program::read(&next, None, &Settings::default())
            .with_context(|| format!("cannot follow the fallback {}", next.display()))?;
        chain.push((next, program));
    }
    let run = Run { program: chain.last().map_or(run.program, |(path, _)| path), ..run };
    let outcome = emulator.run(Some(&model.name), &run)?;
    let missing = outcome.errors.lines().find_map(|line| line.strip_prefix("  missing:   "));
    let fell_back = chain
        .last()
        .map(|(path, _)| format!("to {}", path.file_name().unwrap_or_default().display()));
    match (outcome.ending, missing) {
        (Ending::Exited(0), _) => match fell_back {
            Some(detail) => row(Answer::Yes, Ended::FellBack, detail),
            None if model.role == Role::Below && !program.is_guarded => row(
                Answer::Yes,
                Ended::Ran,
                "it has no guard, so other input may crash it".to_owned(),
            ),
            None => row(Answer::Yes, Ended::Ran, model.note.clone()),
        },
        (Ending::Exited(EXIT_CODE), Some(missing)) if model.role == Role::Baseline => {
            let features =
                cpuguard_build::internal::parse(program.arch, missing).unwrap_or_default().named;
            match runs_with(program.allowed.all, features) {
                true => cannot_emulate(missing.to_owned()),
                false => row(
                    Answer::No,
                    Ended::Refused,
                    format!("it needs more than its baseline: {missing}"),
                ),
            }
        }
        (Ending::Exited(EXIT_CODE), Some(missing)) => {
            row(Answer::Yes, Ended::Refused, format!("missing: {missing}"))
        }
        (Ending::IllegalInstruction, _) => match crash::trace(&outcome.log, run.program) {
            Some(crash) if crash.is_trap => row(
                Answer::CannotTell,
                Ended::Crashed,
                format!("the program's own trap, not the CPU's fault: {}", crash.place),
            ),
            Some(crash)
                if model.role == Role::Baseline
                    && !crash.features.is_empty()
                    && runs_with(program.allowed.all, crash.features) =>
            {
                cannot_emulate(crash.place)
            }
            Some(crash) if crash.features.is_empty() => {
                row(Answer::No, Ended::Crashed, format!("illegal instruction: {}", crash.place))
            }
            Some(crash) => row(
                Answer::No,
                Ended::Crashed,
                format!(
                    "needs {}: {}",
                    list(program.arch, crash.features - model.features),
                    crash.place
                ),
            ),
            None => row(
                Answer::No,
                Ended::Crashed,
                "an illegal instruction, outside any file".to_owned(),
            ),
        },
        (Ending::TimedOut, _) => row(
            Answer::CannotTell,
            Ended::TimedOut,
            "give it arguments that make it finish, or a longer --timeout".to_owned(),
        ),
        (ending, _) => {
            let (result, how) = if let Ending::Exited(code) = ending {
                (Ended::Failed, format!("exit code {code}"))
            } else {
                (Ended::Crashed, outcome.status)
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
