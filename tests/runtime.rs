//! The guard's options and variables, on any machine: `CPUGUARD_SIMULATE` stands in for an old CPU.
#![cfg(target_arch = "x86_64")]

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use cpuguard_lab::{Project, Run};

const HELP: &str = r#"100%s %n "quoted" \n {braces} é"#;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    Project::new("runtime")
        .options(&format!("require(x86_64 = \"popcnt,sse4.2\"), help = {HELP:?}"))
        .build()
});

fn old() -> Command {
    let mut command = Command::new(&*PROGRAM);
    command.env("CPUGUARD_SIMULATE", "X86-64+SSE4_1");
    command
}

#[test]
fn a_good_machine_hears_nothing() {
    Command::new(&*PROGRAM).run().prints("ok");
    Command::new(&*PROGRAM).env("CPUGUARD_SIMULATE", "x86-64-v2").run().prints("ok");
    Command::new(&*PROGRAM)
        .env("CPUGUARD_SIMULATE", "")
        .env("CPUGUARD_MAX_ISA", "sse41")
        .run()
        .prints("ok");
}

#[test]
fn help_stays_text() {
    old()
        .run()
        .refuses("popcnt sse4.2")
        .says(&format!("\n{HELP}\n"))
        .says("CPUGUARD_SIMULATE is set");
}

#[test]
fn ignoring() {
    old().env("CPUGUARD_IGNORE", "popcnt").run().refuses("sse4.2");
    old().env("CPUGUARD_IGNORE", "POPCNT+sse4.2").run().prints("ok");
    old().env("CPUGUARD_IGNORE", "All").run().prints("ok");
}

#[test]
fn a_bad_value_gets_one_line() {
    let outcome = old().env("CPUGUARD_IGNORE", "popcnt,%s\x1b[2J").run();
    outcome.refuses("popcnt sse4.2").says("CPUGUARD_IGNORE is disregarded: unknown name \"%s\"\n");
    assert_eq!(outcome.stderr.matches("disregarded").count(), 1);
    let length = if cfg!(windows) { 30_000 } else { 100_000 };
    let outcome = Command::new(&*PROGRAM).env("CPUGUARD_SIMULATE", "x".repeat(length)).run();
    assert_eq!(
        outcome.succeeds().stderr,
        "cpuguard: CPUGUARD_SIMULATE is disregarded: it is over 2048 bytes long\n"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn hostile_surroundings_neither_crash_nor_hang() {
    use std::io::Write;
    use std::os::unix::ffi::OsStrExt;
    old()
        .env("CPUGUARD_IGNORE", std::ffi::OsStr::from_bytes(b"\xff\xfe"))
        .run()
        .exits(78)
        .says("\"??\"");
    for redirection in ["2>&-", "2>/dev/full", "<&- >&- 2>&-"] {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec \"$0\" {redirection}")]).arg(&*PROGRAM);
        shell.env_clear().run().succeeds();
        shell.env("CPUGUARD_SIMULATE", "x86-64").run().exits(78);
    }
    let (reader, broken) = std::io::pipe().unwrap();
    drop(reader);
    old().stderr(broken).run().exits(78);
    let (full, _unread) = std::os::unix::net::UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while (&full).write(&[0; 4096]).is_ok() {}
    full.set_nonblocking(false).unwrap();
    old().stderr(std::os::fd::OwnedFd::from(full)).run().exits(78);
}

#[test]
fn warn_goes_on() {
    let program =
        Project::new("warn").options(r#"require(x86_64 = "popcnt"), on_missing = "warn""#).build();
    let outcome = Command::new(program).env("CPUGUARD_SIMULATE", "x86-64").run();
    outcome
        .succeeds()
        .says("warning: warn 1.4.0 may crash on this CPU.\n  missing:   popcnt\n")
        .says("ok");
    assert_eq!(outcome.stderr.matches("missing:").count(), 1);
}

#[test]
fn check_returns_the_refusal() {
    let main = r#"fn main() -> Result<(), cpuguard::Unsupported> {
        cpuguard::check().inspect_err(|error| println!("{:?}", Vec::from_iter(error.missing())))
    }"#;
    let program =
        Project::new("check").main(main).flags("-Ctarget-feature=+popcnt,+sse4.2").build();
    Command::new(&program).run().prints("");
    let outcome = Command::new(&program).env("CPUGUARD_SIMULATE", "sse4.1").run();
    outcome
        .exits(1)
        .says(r#"["popcnt", "sse4.2"]"#)
        .says("This program cannot run on this CPU.\n  missing:   popcnt sse4.2\n");
}
