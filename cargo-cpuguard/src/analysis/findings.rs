//! What an audit finds. `docs/cli.md` gives these as JSON.

use cpuguard_rt::{Arch, Set};
use serde::{Serialize, Serializer};

pub use super::uses::Class;
use crate::base::{Answer, Features, serialize_arch};
use crate::binary::symbols::Owner;

/// The binaries of one file: a wheel has many.
pub struct AuditedFile {
    pub binaries: Vec<AuditedBinary>,
}

#[derive(Serialize)]
pub struct AuditedBinary {
    pub file: String,
    #[serde(serialize_with = "serialize_arch")]
    pub arch: Arch,
    pub baseline: String,
    pub baseline_from: String,
    #[serde(rename = "passed", serialize_with = "Answer::serialize_is_yes")]
    pub answer: Answer,
    /// The reason for letting the whole file pass.
    pub exception: Option<String>,
    /// How an exception would name it, if it is an inner file of a release.
    #[serde(skip)]
    pub module: Option<String>,
    /// Here and in `counts`, excepted findings are left out.
    #[serde(flatten)]
    pub features: ByClass<Features>,
    /// Of functions.
    pub counts: ByClass<usize>,
    pub isa_note: Demand,
    pub guard: Demand,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct ByClass<T> {
    pub required: T,
    pub dispatched: T,
    pub unknown: T,
    pub unread: T,
    pub unused: T,
}

/// What the ELF note or the file's guard insists on, above the baseline.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Demand {
    pub features: Features,
    /// The baseline that would admit them.
    #[serde(skip)]
    pub level: String,
}

/// One owner's functions of one class.
#[derive(Serialize)]
pub struct Finding {
    pub class: Class,
    pub owner: Owner,
    pub features: Features,
    pub functions: usize,
    /// The manifest's reason for letting it pass.
    pub exception: Option<String>,
    /// For the class [`Class::Required`].
    pub fix: Option<Fix>,
    /// Whether an initialiser or an entry point leads to its first function.
    pub at_start: bool,
    /// For required code without symbols: some texts that it refers to.
    pub strings: Vec<String>,
    /// One, or with `--details` all.
    pub examples: Vec<Example>,
    #[serde(skip)]
    pub answer: Answer,
}

/// How to stay within the baseline, and how to give it up.
pub struct Fix {
    pub within: &'static str,
    pub beyond: String,
}

#[derive(Serialize)]
pub struct Example {
    pub function: String,
    pub features: Features,
    pub address: u64,
    pub instruction: String,
    /// From a root to the function, if no sure check is on the way.
    pub path: Vec<String>,
    pub wrong_check: Option<Check>,
}

/// A check that lets through a CPU which lacks what is then used.
#[derive(Serialize)]
pub struct Check {
    pub tested: Features,
    /// It keeps out the CPUs that have what is used.
    pub inverted: bool,
}

impl AuditedFile {
    pub fn answer(files: &[Self]) -> Answer {
        let binaries = files.iter().flat_map(|file| &file.binaries);
        binaries.map(|binary| binary.answer).max().unwrap_or_default()
    }

    /// JSON has one list of the binaries of all files.
    pub fn serialize_all<S: Serializer>(files: &[Self], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(files.iter().flat_map(|file| &file.binaries))
    }
}

impl<T> ByClass<T> {
    pub fn of(&self, class: Class) -> &T {
        match class {
            Class::Required => &self.required,
            Class::Unread => &self.unread,
            Class::Unknown => &self.unknown,
            Class::Dispatched => &self.dispatched,
            Class::Unused => &self.unused,
        }
    }

    pub fn new(of: impl Fn(Class) -> T) -> ByClass<T> {
        ByClass {
            required: of(Class::Required),
            dispatched: of(Class::Dispatched),
            unknown: of(Class::Unknown),
            unread: of(Class::Unread),
            unused: of(Class::Unused),
        }
    }
}

impl Finding {
    /// With no function yet.
    pub fn new(arch: Arch, class: Class, owner: Owner, answer: Answer) -> Finding {
        let features = Features::new(arch, Set::EMPTY);
        let (functions, exception, fix, at_start, strings, examples) = Default::default();
        Finding {
            class,
            owner,
            features,
            functions,
            exception,
            fix,
            at_start,
            strings,
            examples,
            answer,
        }
    }
}

impl Fix {
    pub fn new(arch: Arch, owner: &Owner, features: Set, has_wrong_check: bool) -> Fix {
        let within = match owner {
            _ if has_wrong_check => "make the check test all that the code uses",
            owner if !owner.fix.is_empty() => owner.fix,
            owner if owner.is_rust => {
                "lower -Ctarget-cpu and -Ctarget-feature, or check the CPU before this call"
            }
            _ => {
                "remove the -march, -mcpu or -m flag from its build (CFLAGS, build.rs, CMake), or -Ctarget-cpu if it is Rust"
            }
        };
        let (name, features) = (arch.name(), Features::new(arch, features).names().join("+"));
        let beyond =
            format!("raise the baseline, and add require({name} = \"{features}\") to the guard");
        Fix { within, beyond }
    }
}

impl Serialize for Fix {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}; or {}", self.within, self.beyond))
    }
}
