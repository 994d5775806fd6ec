//! One run of a program on one model, and what its ending means.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cpuguard_build::internal::list;
use cpuguard_rt::Set;
use serde::{Serialize, Serializer};

use super::engine::Engine;
use super::models::{Model, Role};
use super::outcome::{Conditions, Ending, Fault, Outcome, Unseen, Violation};
use super::subject::{Kind, Subject};
use super::violations::{self, Described, ViolatingFile};
use crate::base::{Answer, Features, UNREAD};

#[derive(Serialize)]
pub struct Trial {
    program: String,
    pub cpu: String,
    engine: &'static str,
    qemu_cpu: Option<String>,
    pub result: Ended,
    #[serde(rename = "ok", serialize_with = "Answer::serialize_is_yes")]
    pub answer: Answer,
    pub detail: String,
    pub exit_code: Option<i32>,
    pub violations: Vec<ViolatingFile>,
    pub not_seen: Vec<Unseen>,
    #[serde(skip)]
    pub was_interrupted: bool,
    /// The signal that interrupted it, if it died of that.
    #[serde(skip)]
    pub fatal_signal: Option<i32>,
    /// By all the guards that it loaded.
    #[serde(skip)]
    pub required: Set,
}

pub struct Trier<'a> {
    pub subject: &'a Subject,
    pub model: &'a Model,
    pub engine: &'a Engine<'a>,
    pub conditions: Conditions,
    pub is_detailed: bool,
    /// Whether a command that fails may be run again, to see if that is the CPU's doing.
    pub may_repeat: bool,
}

type Verdict = (Answer, Ended, String);

#[derive(Clone, Copy)]
pub enum Ended {
    Ran,
    FellBack,
    Refused,
    Crashed,
    Failed,
    NotEmulated,
    TimedOut,
    Interrupted,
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
            Ended::Interrupted => "interrupted",
        })
    }
}

impl Serialize for Ended {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn not_emulated(what: &str) -> Verdict {
    (Answer::CannotTell, Ended::NotEmulated, format!("this QEMU lacks {what}"))
}

/// Of the `libraries` of a wheel that is unpacked in `folder`.
fn not_loaded(folder: &Path, libraries: &[PathBuf], loaded: &BTreeSet<PathBuf>) -> Option<Unseen> {
    let is_loaded = |library: &Path| loaded.iter().any(|it| it.file_name() == library.file_name());
    let unloaded = libraries.iter().filter(|it| !is_loaded(it));
    let unloaded = Vec::from_iter(unloaded.filter_map(|it| it.strip_prefix(folder).ok()));
    Some(Unseen::NotLoaded(unloaded.len(), unloaded.first()?.display().to_string()))
}

impl Trier<'_> {
    pub fn run(&self) -> Result<Trial> {
        let Trier { subject, model, engine, .. } = self;
        let lacks = engine.core().map_or(Set::EMPTY, |core| core.lacks);
        let mut outcome = match lacks.is_empty() {
            true => engine.run(subject, model, self.conditions)?,
            false => Outcome::default(),
        };
        let trap = self.take_fault(&mut outcome);
        outcome.violations.retain(|it| it.place.file.is_guarded || !self.tests_only_guards());
        let found = violations::group(&outcome.violations, model, self.is_detailed);
        let (mut answer, result, mut detail) = match (&found.first, trap) {
            _ if !lacks.is_empty() => not_emulated(&list(model.arch, lacks)),
            (Some(first), _) if !(first.features - UNREAD).is_empty() => self.crashed(first),
            (_, Some(verdict)) => verdict,
            (unread, None) => match (self.ended(&outcome)?, unread) {
                ((Answer::Yes, result, _), Some(Described { text, .. })) => (
                    Answer::CannotTell,
                    result,
                    format!("but it used an unlisted extension: {text}"),
                ),
                (verdict, _) => verdict,
            },
        };
        let hides_code = |it: &Unseen| match it {
            Unseen::OtherPrograms => subject.kind == Kind::Command,
            other => matches!(other, Unseen::Unreadable(..)),
        };
        if answer == Answer::Yes && outcome.unseen.iter().any(hides_code) {
            (answer, detail) = (Answer::CannotTell, "but not all of its code was seen".to_owned());
        }
        let mut violations = found.files;
        if let Some((folder, libraries)) = &subject.unpacked {
            if answer == Answer::Yes && model.role == Role::Baseline {
                outcome.unseen.extend(not_loaded(folder.path(), libraries, &outcome.loaded));
            }
            let unpacked = format!("{}/", folder.path().display());
            for file in &mut violations {
                file.file = file.file.replace(&unpacked, &format!("{}: ", subject.name));
            }
        }
        Ok(Trial {
            program: subject.name.clone(),
            cpu: model.label.clone(),
            engine: if engine.core().is_some() { "qemu" } else { "native" },
            qemu_cpu: engine.core().map(|core| core.name.clone()),
            result,
            answer,
            detail,
            exit_code: outcome.ending.exit_code(),
            violations,
            not_seen: outcome.unseen.into_iter().collect(),
            was_interrupted: outcome.interruption.is_some(),
            fatal_signal: outcome
                .interruption
                .filter(|&it| outcome.ending == Ending::Signalled(it)),
            required: outcome.required,
        })
    }

    /// Below the baseline, what a command loads beside its guarded files has no promise to keep.
    fn tests_only_guards(&self) -> bool {
        self.model.role == Role::Below && self.subject.kind == Kind::Command
    }

    /// Makes the instruction that killed it a violation if it is one, and else gives its verdict.
    fn take_fault(&self, outcome: &mut Outcome) -> Option<Verdict> {
        let Fault::At(place) = outcome.fault.take()? else {
            let detail = "an illegal instruction, outside any file".to_owned();
            return Some((Answer::No, Ended::Crashed, detail));
        };
        let violation = Violation { place, callers: Vec::new() };
        let Described { features, is_trap, text } =
            violations::describe_one(&violation, self.model);
        if is_trap {
            let detail = format!("the program's own trap, not the CPU's fault: {text}");
            return Some((Answer::CannotTell, Ended::Crashed, detail));
        } else if features.is_empty()
            && self.engine.core().is_some()
            && self.model.role == Role::Baseline
        {
            return Some(not_emulated(&text));
        } else if (features - UNREAD).is_empty() {
            return Some((Answer::No, Ended::Crashed, format!("illegal instruction: {text}")));
        }
        let is_known =
            outcome.violations.iter().any(|it| it.place.address == violation.place.address);
        outcome.violations.extend((!is_known).then_some(violation));
        None
    }

    fn crashed(&self, first: &Described) -> Verdict {
        let features = Features::new(self.model.arch, first.features);
        (Answer::No, Ended::Crashed, format!("needs {features}: {}", first.text))
    }

    /// For a run with no violation.
    fn ended(&self, outcome: &Outcome) -> Result<Verdict> {
        let (model, program) = (self.model, &self.subject.program);
        if let Some(signal) = outcome.interruption {
            return Ok((Answer::CannotTell, Ended::Interrupted, format!("by signal {signal}")));
        }
        let missing = outcome.refusal.map(|missing| (missing, list(model.arch, missing)));
        Ok(match (outcome.ending, missing) {
            _ if outcome.has_cycle => {
                (Answer::No, Ended::Refused, "the fallbacks form a cycle".to_owned())
            }
            (Ending::TimedOut, _) => (
                Answer::CannotTell,
                Ended::TimedOut,
                "give it arguments that make it finish, or a longer --timeout".to_owned(),
            ),
            (Ending::Exited(0), missing) => match (&outcome.fallback, missing) {
                (Some(path), _) => (
                    Answer::Yes,
                    Ended::FellBack,
                    format!("to {}", path.file_name().unwrap_or_default().display()),
                ),
                (_, Some((_, names))) => {
                    (Answer::Yes, Ended::Ran, format!("without a part whose guard misses: {names}"))
                }
                _ if model.role == Role::Below
                    && !program.is_guarded
                    && !self.tests_only_guards() =>
                {
                    (
                        Answer::Yes,
                        Ended::Ran,
                        "it has no guard, so other input may crash it".to_owned(),
                    )
                }
                _ => (
                    Answer::Yes,
                    Ended::Ran,
                    self.engine.core().map(|it| it.note.clone()).unwrap_or_default(),
                ),
            },
            (_, Some((missing, names))) => match model.role {
                Role::Baseline if program.allowed.all.contains(missing) => not_emulated(&names),
                Role::Baseline => (
                    Answer::No,
                    Ended::Refused,
                    format!("it needs more than its baseline: {names}"),
                ),
                _ => (Answer::Yes, Ended::Refused, format!("missing: {names}")),
            },
            (Ending::Exited(code), None) => {
                self.failed(outcome, Ended::Failed, format!("exit code {code}"))?
            }
            (Ending::Signalled(signal), None) => {
                self.failed(outcome, Ended::Crashed, format!("signal {signal}"))?
            }
        })
    }

    /// A program's own check of the CPU, or a wrong result under QEMU, shows only by comparison.
    fn failed(&self, outcome: &Outcome, result: Ended, how: String) -> Result<Verdict> {
        let last = outcome.errors.lines().rfind(|line| !line.trim().is_empty());
        let said = last.map_or(String::new(), |line| {
            format!(": {}", String::from_iter(line.chars().take(100)))
        });
        let best = self.engine.best();
        Ok(if self.tests_only_guards() {
            (Answer::Yes, result, format!("{how}, with no fault in a guarded file{said}"))
        } else if !self.may_repeat {
            (Answer::CannotTell, result, how)
        } else if self.engine.succeeds_on_best(self.subject, self.model, self.conditions)? {
            (Answer::No, result, format!("{how}, though it succeeds on {best}{said}"))
        } else {
            (Answer::CannotTell, result, format!("{how}, and it also fails on {best}{said}"))
        })
    }
}
