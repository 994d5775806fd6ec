//! What `cargo cpuguard build` does to `--out-dir`, and what it refuses to do.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use cpuguard_lab::tools::copy_folder;
use cpuguard_lab::{HELLO, Project, Run, scratch};
use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::background::{Background, wait_until};
use crate::tool;

const RENAMES: [&str; 3] = ["rename", "renameat", "renameat2"];

/// All that is under `folder`, by relative path. A folder has no bytes.
pub fn contents(folder: &Path) -> BTreeMap<String, Option<Vec<u8>>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let within = contents(&entry.path()).into_iter();
        all.extend(within.map(|(path, bytes)| (format!("{name}/{path}"), bytes)));
        all.insert(name, fs::read(entry.path()).ok());
    }
    all
}

fn names(folder: &Path) -> String {
    Vec::from_iter(contents(folder).into_keys()).join(" ")
}

fn listed(folder: &Path) -> String {
    let list: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("variants.json")).unwrap()).unwrap();
    let files = list["variants"].as_array().unwrap().iter();
    Vec::from_iter(files.map(|variant| variant["file"].as_str().unwrap())).join(" ")
}

/// A package with these programs.
fn with_programs(name: &str, programs: &[&str]) -> Project {
    let project = Project::new(name);
    fs::remove_file(project.folder.join("src/main.rs")).unwrap();
    programs.iter().fold(project, |project, program| {
        project.file(&format!("src/bin/{program}.rs"), &format!("#[cpuguard::main]{HELLO}"))
    })
}

/// The tool, with one fault in its own system calls and none in Cargo's. It logs to `trace`.
fn with_fault(project: &Project, words: &str, calls: &str, fault: &str) -> Command {
    let (plain, mut strace) = (tool(project, words), project.command("strace"));
    strace.args([
        "-D",
        "-otrace",
        &format!("-etrace={calls}"),
        &format!("-einject={calls}:{fault}"),
    ]);
    strace.arg(plain.get_program()).args(plain.get_args());
    strace
}

fn trace(project: &Project) -> String {
    fs::read_to_string(project.folder.join("trace")).unwrap_or_default()
}

#[test]
fn nested_levels_in_one_variant_are_an_error() {
    Project::new("nested").in_lane(|project, _| {
        for variants in ["x86-64-v4,x86-64-v3,x86-64", "x86-64-v4 x86-64-v3 x86-64"] {
            tool(project, "build --out-dir dist --variants")
                .arg(variants)
                .run()
                .exits(2)
                .says("--variants x86-64-v4 x86-64-v3 x86-64\n");
        }
        assert!(!project.folder.join("dist").exists());
    });
}

#[test]
fn two_outputs_of_one_name_are_an_error() {
    with_programs("clash", &["app", "app-x86-64", "App"]).in_lane(|project, _| {
        let build = |programs: &str| {
            tool(project, &format!("build {programs} --out-dir dist --variants x86-64-v2 x86-64"))
                .run()
        };
        let dist = project.folder.join("dist");
        build("--bin app --bin app-x86-64").exits(2).says("would both be named app-x86-64.");
        build("--bin app --bin App").exits(2).says("where case is ignored");
        assert!(!dist.exists());

        build("--bin app").succeeds();
        let before = contents(&dist);
        build("--bin app-x86-64").exits(2).says("would both be named app-x86-64.");
        build("--bin App").exits(2).says("where case is ignored");
        assert!(contents(&dist) == before);
    });
}

#[test]
fn only_listed_files_are_replaced() {
    let list = |target: &str, file: &str| {
        let variant = format!(
            r#""program": "app", "file": "{file}", "baseline": "x86-64", "requires": [], "fallback": null"#
        );
        format!(r#"{{ "target": "{target}-unknown-linux-gnu", "variants": [{{ {variant} }}] }}"#)
    };
    let foreign = "variants.json is not one that this version";
    let ours = list("x86_64", "app");
    let cases: [(&[(&str, &str)], &str); 11] = [
        (&[("variants.json", r#"{ "colours": ["red"] }"#)], foreign),
        (&[("variants.json/mine", "")], foreign),
        (&[("variants.json", &ours.replacen('{', r#"{ "signed": true,"#, 1))], foreign),
        (&[("variants.json", &ours.replacen('{', r#"{ "schema": 2,"#, 1))], foreign),
        (&[("variants.json", &list("x86_64", "app/../../mine")), ("../mine", "")], foreign),
        (&[("variants.json", &list("x86_64", "README")), ("README", "")], foreign),
        (&[("variants.json", &list("aarch64", "app")), ("app", "")], "holds variants for aarch64"),
        (&[("app", "mine")], "app is in the way, and no variants.json there lists it"),
        (&[("APP", "mine")], "APP is in the way"),
        (&[("variants.json", &ours), ("app-x86-64", "mine")], "app-x86-64 is in the way"),
        (&[("variants.json", &ours), ("app/mine", "")], "app is in the way, and is a folder"),
    ];
    with_programs("owned", &["app"]).in_lane(|project, _| {
        let (out, words) =
            (project.folder.join("out"), "build --out-dir out/dist --variants x86-64-v2 x86-64");
        let fill = |files: &[(&str, &str)]| {
            let _ = fs::remove_dir_all(&out);
            files.iter().for_each(|(path, text)| {
                _ = project.clone().file(&format!("out/dist/{path}"), text)
            });
        };
        for (files, error) in cases {
            fill(files);
            let before = contents(&out);
            tool(project, words).run().exits(2).says(error);
            assert!(contents(&out) == before, "{files:?}");
        }
        // As version 0.1.0 wrote it, with no schema.
        fill(&[("variants.json", &ours), ("app", "old")]);
        tool(project, words).run().succeeds();
        Command::new(out.join("dist/app")).run().prints("ok");
    });
}

#[test]
fn other_programs_stay_listed_and_stale_variants_go() {
    with_programs("merged", &["app", "helper"]).in_lane(|project, _| {
        for (folder, users) in [("alone", ""), ("shared", "README ")] {
            let dist = project.folder.join(folder);
            if !users.is_empty() {
                project.clone().file("shared/README", "mine");
            }
            let build = |program: &str, variants: &str| {
                let words =
                    format!("build --bin {program} --out-dir {folder} --variants {variants}");
                tool(project, &words).run().succeeds();
            };
            build("app", "x86-64-v2 x86-64");
            build("helper", "x86-64-v2 x86-64");
            assert_eq!(listed(&dist), "app app-x86-64 helper helper-x86-64");
            build("app", "x86-64");
            assert_eq!(listed(&dist), "helper helper-x86-64 app");
            assert_eq!(names(&dist), format!("{users}app helper helper-x86-64 variants.json"));
            Command::new(dist.join("helper")).env("CPUGUARD_SIMULATE", "x86-64").run().prints("ok");

            fs::remove_file(dist.join("app")).unwrap();
            build("helper", "x86-64");
            assert_eq!(listed(&dist), "helper");
        }
    });
}

#[test]
fn the_folder_keeps_its_links_and_mode_and_a_shell_within_it() {
    with_programs("kept", &["app"]).in_lane(|project, _| {
        let (real, link) = (project.folder.join("out/real"), project.folder.join("out/link"));
        fs::create_dir_all(&real).unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o2750)).unwrap();
        symlink("real", &link).unwrap();
        tool(project, "build --out-dir out/link --variants x86-64").run().succeeds();
        let metadata = fs::metadata(&real).unwrap();
        assert!(link.is_symlink() && metadata.mode() & 0o7777 == 0o2750);

        tool(project, "build --out-dir . --variants x86-64").current_dir(&real).run().succeeds();
        assert_eq!(fs::metadata(&real).unwrap().ino(), metadata.ino());
        assert_eq!(names(&real), "app variants.json");
        assert_eq!(fs::read_dir(project.folder.join("out")).unwrap().count(), 2);
    });
}

/// A new folder inherits an access list too, but not the one that the user set.
#[test]
fn the_folder_keeps_its_access_list() {
    const ACCESS: &str = "system.posix_acl_access";
    // Version 2, then a tag, permissions and an id for the owner, one user, group, mask and others.
    let list = |user: u32| {
        let entries = [(1u32, 7, !0), (2, 5, user), (4, 5, !0), (16, 5, !0), (32, 0, !0)];
        let words = entries.into_iter().flat_map(|(tag, allowed, id)| [tag | allowed << 16, id]);
        Vec::from_iter([2].into_iter().chain(words).flat_map(u32::to_le_bytes))
    };
    with_programs("access", &["app"]).in_lane(|project, _| {
        let (out, dist) = (project.folder.join("out"), project.folder.join("out/dist"));
        fs::create_dir(&out).unwrap();
        setxattr(&out, "system.posix_acl_default", &list(1001), XattrFlags::empty()).unwrap();
        fs::create_dir(&dist).unwrap();
        setxattr(&dist, ACCESS, &list(1002), XattrFlags::empty()).unwrap();
        tool(project, "build --out-dir out/dist --variants x86-64").run().succeeds();
        let mut kept = [0; 64];
        let length = getxattr(&dist, ACCESS, &mut kept[..]).unwrap();
        assert_eq!(kept[..length], list(1002));
        assert_eq!(names(&dist), "app variants.json");
    });
}

/// One variant is replaced, one is added and one is removed, beside a program that is kept.
#[test]
fn an_error_or_a_kill_at_any_step_leaves_the_old_files_or_the_new() {
    with_programs("faulted", &["app", "helper"]).in_lane(|project, _| {
        let (out, saved) = (project.folder.join("out"), project.folder.join("saved"));
        let build = |rest: &str| format!("build --out-dir out/dist {rest}");
        let words = build("--bin app --variants x86-64-v3 x86-64-v2");
        tool(project, &build("--variants x86-64-v2 x86-64")).run().succeeds();
        fs::rename(&out, &saved).unwrap();

        for start in ["absent", "ours", "shared"] {
            let reset = || {
                let _ = fs::remove_dir_all(&out);
                fs::create_dir(&out).unwrap();
                if start != "absent" {
                    copy_folder(&saved, &out);
                }
                if start == "shared" {
                    project.clone().file("out/dist/README", "mine");
                }
                (contents(&out), contents(&out.join("dist")))
            };
            let (old, old_dist) = reset();
            tool(project, &words).run().succeeds();
            let (new, new_dist) = (contents(&out), contents(&out.join("dist")));

            let mut faults = 0;
            for call in RENAMES.into_iter().chain(["linkat", "fsync"]) {
                for step in 1.. {
                    let place = format!("{start}, {call} {step}");
                    reset();
                    let run =
                        with_fault(project, &words, call, &format!("error=EIO:when={step}")).run();
                    if !trace(project).contains("INJECTED") {
                        run.succeeds();
                        break;
                    }
                    faults += 1;
                    let expected = if run.status.success() { &new } else { &old };
                    assert!(contents(&out) == *expected, "an error at {place}: {}", names(&out));

                    reset();
                    let run =
                        with_fault(project, &words, call, &format!("signal=KILL:when={step}"))
                            .run();
                    assert_eq!(run.status.code(), None, "{place}");
                    if start == "shared" {
                        // Even a run that gets no further than Cargo undoes it.
                        tool(project, &build("--bin none --variants x86-64")).run().exits(2);
                        assert!(contents(&out) == old, "a kill at {place}: {}", names(&out));
                    } else {
                        let dist = contents(&out.join("dist"));
                        assert!(dist == old_dist || dist == new_dist, "a kill at {place}");
                        tool(project, &words).run().succeeds();
                        assert!(contents(&out) == new, "after a kill at {place}: {}", names(&out));
                    }
                }
            }
            assert!(faults > 0, "{start}");
        }
    });
}

#[test]
fn a_run_that_cannot_undo_its_change_leaves_that_to_the_next() {
    with_programs("undone", &["app"]).file("dist/README", "mine").in_lane(|project, _| {
        let dist = project.folder.join("dist");
        tool(project, "build --out-dir dist --variants x86-64-v2 x86-64").run().succeeds();
        let before = contents(&dist);
        let words = "build --out-dir dist --variants x86-64-v3 x86-64-v2";
        with_fault(project, words, &RENAMES.join(","), "error=EIO:when=3+")
            .run()
            .exits(2)
            .says("half changed until the next build");
        tool(project, &format!("{words} --bin none")).run().exits(2);
        assert!(contents(&dist) == before, "{}", names(&dist));
    });
}

#[test]
fn two_projects_take_turns_at_one_folder() {
    let other = Project::new("second").env("CARGO_TARGET_DIR", scratch("second-target"));
    Project::new("first").file("dist/README", "mine").in_lane(|project, _| {
        let dist = project.folder.join("dist");
        let words = "build --variants x86-64 --out-dir";
        let mut stopping = with_fault(project, words, &RENAMES.join(","), "signal=STOP:when=1");
        let mut first = Background::start(project, "first", stopping.arg(&dist));
        wait_until(|| trace(project).contains("stopped by SIGSTOP") || first.has_ended());

        symlink(&dist, other.folder.join("link")).unwrap();
        let mut second = Background::start(&other, "second", tool(&other, words).arg("link"));
        let has_waited = second.comes_to_wait();
        Command::new("sh")
            .arg("-c")
            .arg(format!("kill -CONT {}", first.child.id()))
            .run()
            .succeeds();
        first.finish().succeeds();
        second.finish().succeeds();
        assert_eq!(listed(&dist), "first second");
        assert_eq!(names(&dist), "README first second variants.json");
        assert!(has_waited);
    });
}
