//! The command line.

use std::ffi::OsStr;
use std::process::ExitCode;

use clap::{ColorChoice, Parser, Subcommand};

use crate::commands::{audit, build, host, inspect, rehearse};
use crate::report::output::{self, Report};

/// Inspects, audits, rehearses and builds releases for the CPUs that they must run on
#[derive(Parser)]
#[command(name = "cargo-cpuguard", bin_name = "cargo cpuguard", version)]
#[command(
    after_help = "Exit code: 0 if all is well, 1 if the answer is no, 2 if it could not tell."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

#[derive(Subcommand)]
enum Command {
    /// List the features of this machine, or of one in a pasted text
    Host(host::Arguments),
    /// Show what a guarded file requires, and whether it runs on a CPU. Never runs it
    Inspect(inspect::Arguments),
    /// Check that the machine code, C and assembly included, stays within the baseline
    Audit(audit::Arguments),
    /// Run the program under QEMU at its baseline, and just below it
    Rehearse(rehearse::Arguments),
    /// Build one program per baseline, each falling back to the next
    Build(build::Arguments),
}

pub fn run() -> ExitCode {
    // Cargo passes the subcommand's own name first.
    let words =
        std::env::args_os().enumerate().filter(|(at, word)| !(*at == 1 && word == "cpuguard"));
    let arguments = Arguments::parse_from(words.map(|(_, word)| word));
    output::choose_colour(arguments.color);
    arguments.command.run().print(arguments.json)
}

/// The exit code of a command, with nothing printed.
pub fn answer<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> u8 {
    Arguments::parse_from([OsStr::new("")].into_iter().chain(words)).command.run().exit_code()
}

impl Command {
    fn run(self) -> Report {
        let report = match self {
            Command::Host(arguments) => host::run(arguments),
            Command::Inspect(arguments) => inspect::run(arguments),
            Command::Audit(arguments) => audit::run(arguments),
            Command::Rehearse(arguments) => rehearse::run(arguments),
            Command::Build(arguments) => build::run(arguments),
        };
        report.unwrap_or_else(Report::of_error)
    }
}
