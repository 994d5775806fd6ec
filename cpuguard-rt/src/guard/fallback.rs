//! Starts another build in place of one that cannot run.

use super::program;
use super::state::Guard;
use crate::platform::os;
use crate::platform::restart::{self, Failure};
use crate::text::Text;

/// Returns only with a warning: otherwise the fallback runs, or the refusal exits.
pub fn run(guard: &Guard, process: &os::Process) {
    let name = guard.record().get("fallback");
    let reason = match () {
        _ if !program::is_in_executable(guard) => "a library cannot be replaced",
        _ if os::is_privileged() => "this program has raised privileges",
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
    program::refuse(guard, process, line.written());
}
