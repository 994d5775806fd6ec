//! The guard's options and variables, on any machine: `CPUGUARD_SIMULATE` stands in for an old CPU.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use cpuguard_lab::tools::own;
use cpuguard_lab::{Project, Run};

const HELP: &str = r#"100%s %n "quoted" \n {braces} é"#;

/// What these tests ask of each architecture.
struct Names {
    arch: &'static str,
    /// Features and a level that every machine in use has.
    common: &'static str,
    common_level: &'static str,
    /// A CPU that lacks the two features. They are no target's default, and the machine that runs
    /// the test comes to no harm if it lacks them too.
    old: &'static str,
    lacking: [&'static str; 2],
}

const NAMES: Names = match cfg!(target_arch = "aarch64") {
    true => Names {
        arch: "aarch64",
        common: "crc",
        common_level: "armv8.1-a",
        old: "ARMv8-A+CRC32",
        lacking: ["bf16", "sm4"],
    },
    false => Names {
        arch: "x86_64",
        common: "popcnt,sse4.2",
        common_level: "x86-64-v2",
        old: "X86-64+SSE4_1",
        lacking: ["popcnt", "sse4.2"],
    },
};
const FIRST: &str = NAMES.lacking[0];
const SECOND: &str = NAMES.lacking[1];

fn requiring(name: &str, features: &str, more: &str) -> PathBuf {
    Project::new(name).options(&format!("require({} = {features:?}), {more}", NAMES.arch)).build()
}

static MODEST: LazyLock<PathBuf> = LazyLock::new(|| requiring("modest", NAMES.common, ""));
static DEMANDING: LazyLock<PathBuf> =
    LazyLock::new(|| requiring("demanding", &NAMES.lacking.join(","), &format!("help = {HELP:?}")));

fn old() -> Command {
    let mut command = own(&*DEMANDING);
    command.env("CPUGUARD_SIMULATE", NAMES.old);
    command
}

fn both() -> String {
    NAMES.lacking.join(" ")
}

#[test]
fn a_good_machine_hears_nothing() {
    own(&*MODEST).run().prints("ok");
    own(&*MODEST).env("CPUGUARD_SIMULATE", NAMES.common_level).run().prints("ok");
    own(&*MODEST).env("CPUGUARD_SIMULATE", "").env("CPUGUARD_MAX_ISA", "sse41").run().prints("ok");
}

#[test]
fn help_stays_text() {
    old().run().refuses(&both()).says(&format!("\n{HELP}\n")).says("CPUGUARD_SIMULATE is set");
}

#[test]
fn ignoring() {
    old().env("CPUGUARD_IGNORE", FIRST).run().refuses(SECOND);
    old().env("CPUGUARD_IGNORE", format!("{}+{SECOND}", FIRST.to_uppercase())).run().prints("ok");
    old().env("CPUGUARD_IGNORE", "All").run().prints("ok");
}

#[test]
fn a_bad_value_gets_one_line() {
    let outcome = old().env("CPUGUARD_IGNORE", format!("{FIRST},%s\x1b[2J")).run();
    outcome.refuses(&both()).says("CPUGUARD_IGNORE is disregarded: unknown name \"%s\"\n");
    assert_eq!(outcome.stderr.matches("disregarded").count(), 1);
    let length = if cfg!(windows) { 30_000 } else { 100_000 };
    let outcome = own(&*MODEST).env("CPUGUARD_SIMULATE", "x".repeat(length)).run();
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
        let redirected = |program: Command| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec \"$@\" {redirection}"), "sh"]).env_clear();
            shell.arg(program.get_program()).args(program.get_args());
            shell
        };
        redirected(own(&*MODEST)).run().succeeds();
        redirected(old()).env("CPUGUARD_SIMULATE", NAMES.old).run().exits(78);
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
    let program = requiring("warn", FIRST, r#"on_missing = "warn""#);
    let outcome = own(program).env("CPUGUARD_SIMULATE", NAMES.old).run();
    outcome
        .succeeds()
        .says(&format!("warning: warn 1.4.0 may crash on this CPU.\n  missing:   {FIRST}\n"))
        .says("ok");
    assert_eq!(outcome.stderr.matches("missing:").count(), 1);
}

#[test]
fn check_returns_the_refusal() {
    let main = r#"fn main() -> Result<(), cpuguard::Unsupported> {
        cpuguard::check().inspect_err(|error| println!("{:?} {}", Vec::from_iter(error.missing()), error.features()))
    }"#;
    let built_with = |features: &str| {
        let flag = format!("-Ctarget-feature=+{}", features.replace(',', ",+"));
        own(Project::new("check").main(main).flags(&flag).build())
    };
    built_with(NAMES.common).run().prints("");
    let outcome = built_with(&NAMES.lacking.join(",")).env("CPUGUARD_SIMULATE", NAMES.old).run();
    outcome
        .exits(1)
        .says(&format!("{:?} {}\n", NAMES.lacking, both()))
        .says(&format!("This program cannot run on this CPU.\n  missing:   {}\n", both()));
}

#[test]
fn a_program_can_ask_what_it_requires() {
    let main = format!(
        "cpuguard::guard!(require({} = {SECOND:?})); cpuguard::guard!();
        fn main() {{ print!(\"{{}}\", cpuguard::required() & {:?}.parse().unwrap()) }}",
        NAMES.arch,
        both()
    );
    let project = Project::new("asks").main(&main);
    let answer = |project: Project| own(project.build()).env("CPUGUARD_IGNORE", "all").run();
    answer(project.clone()).prints(SECOND);
    answer(project.flags(&format!("-Ctarget-feature=+{FIRST}"))).prints(&both());
}
