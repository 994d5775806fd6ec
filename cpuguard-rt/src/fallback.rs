//! Starts another build in place of one that cannot run.

use crate::platform::{os, restart};
use crate::{Guard, Text};

/// A chain that is longer than this is taken for a cycle.
pub const LONGEST_CHAIN: usize = 16;

#[derive(Clone, Copy)]
pub enum Failure {
    Missing,
    Unrunnable,
    Cycle,
    /// The system did not say where this program is, or what its arguments are.
    Lost,
}

/// Returns only with a warning: otherwise the fallback runs, or the refusal exits.
pub fn run(guard: &Guard, process: &os::Process) {
    let name = guard.record().get("fallback");
    let reason = match () {
        _ if !guard.is_in_executable() => "a library cannot be replaced",
        _ if os::is_privileged() => "this program is set-uid",
        _ => match restart::replace(process, name) {
            Failure::Missing => "it is not beside this program",
            Failure::Unrunnable => "the system cannot run it",
            Failure::Cycle => "the fallbacks form a cycle",
            Failure::Lost => "this program cannot find its own file",
        },
    };
    let mut buffer = [0; 384];
    let mut line = Text::new(&mut buffer);
    line.str("\nIts fallback, ").bytes(name).str(", was not started: ").str(reason).str(".");
    guard.report(process, guard.tone(), line.written());
}
