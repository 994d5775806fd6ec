//! What an engine is asked to run, and what it saw.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use cpuguard_rt::Set;
use serde::{Serialize, Serializer};

use super::place::Place;

#[derive(Clone, Default)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Streams {
    /// The tool's own.
    Shared,
    /// The same, but its output goes to standard error, to leave room for JSON.
    Aside,
    /// It gets no input, and its output is not shown.
    Quiet,
}

#[derive(Clone, Copy)]
pub struct Conditions {
    pub streams: Streams,
    pub timeout: Duration,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    #[default]
    TimedOut,
}

/// An instruction that ran, and that the CPU lacks or that is illegal on any.
pub struct Violation {
    pub place: Place,
    /// The calls that led to it, the nearest first.
    pub callers: Vec<Place>,
}

/// The illegal instruction that killed a process.
pub enum Fault {
    At(Place),
    OutsideAnyFile,
}

#[derive(Default)]
pub struct Outcome {
    pub ending: Ending,
    /// The signal with which the user cut it short.
    pub interruption: Option<i32>,
    /// In the order in which they ran.
    pub violations: Vec<Violation>,
    pub fault: Option<Fault>,
    /// What a guard that refused was missing.
    pub refusal: Option<Set>,
    /// The last of the fallbacks that took over.
    pub fallback: Option<PathBuf>,
    pub has_cycle: bool,
    /// By all the guards that it loaded.
    pub required: Set,
    /// The files whose code it mapped.
    pub loaded: BTreeSet<PathBuf>,
    pub unseen: BTreeSet<Unseen>,
    /// The end of its standard error, if that was kept.
    pub errors: String,
}

/// What a run did not show.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Unseen {
    /// A file, and why.
    Unreadable(String, String),
    /// Under QEMU.
    OtherPrograms,
    GeneratedCode(String),
    Cpuinfo,
    NotLoaded(usize, String),
    Tracing(String),
    LeftRunning(String),
    BuildTools(String),
}

impl Launch {
    /// Makes `command`, which starts the program, do so in the right surroundings.
    pub fn prepare(&self, command: &mut Command, streams: Streams) {
        command.args(&self.arguments).envs(self.variables.iter().cloned());
        command.env_remove("CPUGUARD_SIMULATE").env_remove("CPUGUARD_IGNORE");
        self.folder.iter().for_each(|folder| _ = command.current_dir(folder));
        match streams {
            Streams::Shared => {}
            Streams::Aside => _ = command.stdout(io::stderr()),
            Streams::Quiet => _ = command.stdin(Stdio::null()).stdout(Stdio::null()),
        }
    }
}

/// The last 64 KiB of a file.
pub fn tail(mut file: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(1 << 16)))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Ending {
    /// As a shell would give it.
    pub fn exit_code(self) -> Option<i32> {
        match self {
            Ending::Exited(code) => Some(code),
            Ending::Signalled(signal) => Some(128 + signal),
            Ending::TimedOut => None,
        }
    }
}

impl fmt::Display for Unseen {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&match self {
            Unseen::Unreadable(file, why) => format!("{file}, which could not be read: {why}"),
            Unseen::OtherPrograms => "the programs that it starts, which leave QEMU".to_owned(),
            Unseen::GeneratedCode(program) => format!("code that {program} generated as it ran"),
            Unseen::Cpuinfo => {
                "choices by /proc/cpuinfo, which was read and tells of the real CPU".to_owned()
            }
            Unseen::NotLoaded(1, file) => format!("{file}, which was not loaded"),
            Unseen::NotLoaded(count, first) => {
                format!("{count} binaries that were not loaded, such as {first}")
            }
            Unseen::Tracing(program) => {
                format!("{program}'s own use of ptrace, which may need --engine qemu")
            }
            Unseen::LeftRunning(program) => {
                format!("the rest of {program}, which outlived the command and was stopped")
            }
            Unseen::BuildTools(names) => format!("build tools, which ran on the real CPU: {names}"),
        })
    }
}

impl Serialize for Unseen {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
