//! Calls that take nanoseconds, timed from within fresh processes.

use std::path::{Path, PathBuf};
use std::process::Command;

use cpuguard_lab::{Project, Run};

use crate::{medians, table, write_payload};

const SOURCE: &str = include_str!("../programs/timed.rs");

/// An export's hook would warm the core's pages, so it is left out unless it is being timed.
fn build(flags: &str, payload: usize, has_export: bool) -> PathBuf {
    let source = if has_export {
        SOURCE.to_owned()
    } else {
        SOURCE.replace("#[cpuguard::export(or_return = false)]", "")
    };
    let project = Project::new(&format!("timed-{}-{payload}-{has_export}", flags.len()));
    let project = project.manifest("[dependencies]\ncpuguard = { path = '$REPOSITORY', features = ['host'] }\ncpufeatures = '0.3'");
    write_payload(&project, payload);
    project.main(&source).flags(flags).build()
}

fn compare(title: &str, mode: &str, rivals: &[(&str, &Path)]) {
    let nanoseconds = |(name, program): &mut (&str, &Path)| {
        Command::new(program).args([mode, name]).run().succeeds().stdout.trim().parse().unwrap()
    };
    let figures =
        medians(if mode == "first" { 401 } else { 15 }, &mut rivals.to_vec(), nanoseconds);
    table(title, "ns", &Vec::from_iter(rivals.iter().map(|rival| rival.0)), &figures);
}

/// `check()` runs the hook's own code. The peers need a baseline build, or they ask nothing.
pub fn startup() {
    for (kind, flags, payload) in
        [("small", "", 0), ("static", "-Ctarget-feature=+crt-static", 0), ("20 MB", "", 20 << 20)]
    {
        let (ours, theirs) = (
            build(&format!("-Ctarget-cpu=x86-64-v3 {flags}"), payload, false),
            build(flags, payload, false),
        );
        compare(
            &format!("The passing check, cold, in a {kind} program"),
            "first",
            &[("check()", &ours), ("cpufeatures", &theirs), ("std", &theirs)],
        );
    }
    let project = Project::new("sized").cpu("x86-64-v3").env("CARGO_PROFILE_RELEASE_STRIP", "true");
    let size = |project: Project| project.build().metadata().unwrap().len();
    let plain = size(project.clone().unguarded());
    for options in ["", "fallback = \"other\"", "hint_unused"] {
        println!(
            "Bytes that #[cpuguard::main({options})] adds: {}",
            size(project.clone().options(options)) - plain
        );
    }
}

pub fn queries() {
    let (program, exporting) = (build("", 0, false), build("", 0, true));
    let all = |names: &[&'static str]| {
        Vec::from_iter(names.iter().map(|name| (*name, program.as_path())))
    };
    compare("Four features, first query", "first", &all(&["has!", "cpufeatures", "std"]));
    compare("Four features, warm", "warm", &all(&["has!", "cpufeatures", "std"]));
    compare("A timestamp", "warm", &all(&["timestamp()", "Instant::now()"]));
    compare(
        "A call to an export",
        "warm",
        &[("export", &exporting), ("unguarded export", &exporting)],
    );
    for mode in ["first", "warm"] {
        compare(
            &format!("Other calls, {mode}"),
            mode,
            &all(&["check()", "host().isa()", "host().cache_per_core()", "host().threads()"]),
        );
    }
}
