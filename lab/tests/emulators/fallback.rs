//! `fallback`. A new program leaves the emulator, so `CPUGUARD_SIMULATE` stands in for an old CPU.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cpuguard_lab::tools::{MINGW, lab, wine};
use cpuguard_lab::{Project, Run};

const REPORT: &str = r#"fn main() {
    let variables = Vec::from_iter(std::env::vars_os().map(|(name, _)| name));
    println!("{:?} {variables:?} {}", Vec::from_iter(std::env::args_os()), std::process::id());
    std::process::exit(7)
}"#;

/// A folder in which `first` falls back to `sub/second`, which falls back to `../third`.
fn chain(name: &str, target: &str, suffix: &str) -> PathBuf {
    let project = Project::new(name).target(target);
    let folder = project.folder.join("bin");
    fs::create_dir_all(folder.join("sub")).unwrap();
    for (file, options) in [
        ("first", r#"require(x86_64 = "popcnt"), fallback = "sub/second""#),
        ("sub/second", r#"require(x86_64 = "ssse3"), fallback = "../third""#),
        ("third", ""),
        ("cycle", r#"require(x86_64 = "popcnt"), fallback = "cycle""#),
    ] {
        let source = format!(
            "cpuguard::guard!({options}); {}",
            REPORT.replace("println!(\"", &format!("println!(\"{file} "))
        );
        fs::rename(project.clone().main(&source).build(), folder.join(format!("{file}{suffix}")))
            .unwrap();
    }
    folder
}

fn old(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("CPUGUARD_SIMULATE", "x86-64").current_dir("/");
    command
}

#[test]
fn the_fallback_takes_the_programs_place() {
    for target in ["x86_64-unknown-linux-gnu", "x86_64-unknown-linux-musl"] {
        let folder = chain("chain", target, "");
        let link = folder.with_file_name("link");
        symlink(folder.join("first"), &link).unwrap();
        for (simulated, lands_on) in
            [("x86-64-v2", "first"), ("ssse3", "sub/second"), ("x86-64", "third")]
        {
            let mut command = old(&link);
            command
                .arg0("name")
                .args([OsStr::from_bytes(b"\xff"), "".as_ref()])
                .env("CPUGUARD_SIMULATE", simulated);
            let child = command.stdout(Stdio::piped()).spawn().unwrap();
            let expected = format!(
                "{lands_on} [\"name\", \"\\xFF\", \"\"] [\"CPUGUARD_SIMULATE\"] {}\n",
                child.id()
            );
            let output = child.wait_with_output().unwrap();
            assert_eq!(
                (String::from_utf8(output.stdout).unwrap(), output.status.code()),
                (expected, Some(7))
            );
        }

        if target.ends_with("gnu") {
            old("/lib64/ld-linux-x86-64.so.2").arg(&link).run().exits(7).says("third [");
        }
        old(folder.join("cycle"))
            .run()
            .refuses("popcnt")
            .says("all\nIts fallback, cycle, was not started: the fallbacks form a cycle.\n");
        fs::set_permissions(folder.join("third"), fs::Permissions::from_mode(0o644)).unwrap();
        old(&link)
            .run()
            .refuses("sse3 ssse3")
            .says("../third, was not started: the system cannot run it");
        // Neither the working directory nor PATH is searched.
        let elsewhere = folder.with_file_name("first");
        fs::copy(folder.join("first"), &elsewhere).unwrap();
        old(elsewhere)
            .current_dir(&folder)
            .env("PATH", &folder)
            .run()
            .refuses("popcnt")
            .says("it is not beside this program");
    }
}

#[test]
fn under_wine() {
    let folder = chain("chain-wine", MINGW, ".exe");
    for (simulated, lands_on) in
        [("x86-64-v2", "first"), ("ssse3", "sub/second"), ("x86-64", "third")]
    {
        let outcome = wine(folder.join("first.exe"))
            .args(["two words", "é\""])
            .env("CPUGUARD_SIMULATE", simulated)
            .env("LC_ALL", "C.UTF-8")
            .current_dir("/")
            .run();
        assert!(
            outcome
                .exits(7)
                .says(r#"first.exe", "two words", "é\""]"#)
                .stdout
                .starts_with(lands_on),
            "{outcome:?}"
        );
    }
    wine(folder.join("cycle.exe"))
        .env("CPUGUARD_SIMULATE", "x86-64")
        .run()
        .refuses("popcnt")
        .says("form a cycle");
    fs::remove_file(folder.join("third.exe")).unwrap();
    wine(folder.join("first.exe"))
        .env("CPUGUARD_SIMULATE", "x86-64")
        .run()
        .exits(78)
        .says("not beside this program");
}

#[test]
fn other_programs_carry_none_of_it() {
    let holds = |options, text: &str| {
        fs::read(Project::new("lean").options(options).build())
            .unwrap()
            .windows(text.len())
            .any(|window| window == text.as_bytes())
    };
    assert!(
        holds("fallback = \"x\"", "was not started")
            && !holds("", "was not started")
            && !holds("", "execve")
    );
}

#[test]
fn the_fallback_is_beside_the_program_however_that_was_started() {
    for (target, flags) in [
        ("x86_64-unknown-linux-gnu", "-Ctarget-feature=+crt-static"),
        ("x86_64-unknown-linux-musl", ""),
        ("x86_64-unknown-linux-gnu", ""),
    ] {
        let project = Project::new("started").target(target).flags(flags);
        let program =
            project.clone().options(r#"require(x86_64 = "popcnt"), fallback = "compat""#).build();
        let project = project
            .file("out/compat", "#!/bin/sh\necho beside the program")
            .file("scripts/compat", "#!/bin/sh\necho beside the script")
            .file("scripts/script", &format!("#!{}", program.display()));
        project
            .command("chmod")
            .args(["+x", "out/compat", "scripts/compat", "scripts/script"])
            .run()
            .succeeds();
        old(project.folder.join("scripts/script")).run().prints("beside the program");

        let by_descriptor = |opening: &str| {
            let script = format!(
                "import os; path = {program:?}; {opening}; os.execve(file, ['name'], os.environ)"
            );
            old(lab("tools/bin/python3")).args(["-c", &script]).run()
        };
        by_descriptor("file = os.open(path, os.O_RDONLY)").prints("beside the program");
        by_descriptor("import ctypes; file = ctypes.CDLL(None).memfd_create(b'program', 0); os.write(file, open(path, 'rb').read())")
            .refuses("popcnt")
            .says("this program cannot find its own file");
    }
}

#[test]
fn a_privileged_program_is_told_neither_to_set_a_variable_nor_that_it_is_set_uid() {
    // No CPU has both.
    let program = Project::new("privileged")
        .options(r#"require(x86_64 = "tbm+apxf"), fallback = "compat""#)
        .build();
    let groups = Command::new("id").arg("-G").run().stdout;
    // The superuser may give a file to any group.
    let other = groups.split_whitespace().nth(1).map_or(1, |group| group.parse().unwrap());
    std::os::unix::fs::chown(&program, None, Some(other)).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o2755)).unwrap();
    let outcome = Command::new(program).env("CPUGUARD_IGNORE", "all").run();
    outcome.exits(78).says("has raised privileges").omits("set-uid").omits("CPUGUARD_IGNORE");
}
