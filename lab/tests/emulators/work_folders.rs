//! The tool builds in folders of its own, and its runs take turns there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use cpuguard_lab::tools::host;
use cpuguard_lab::{Project, Run};

use crate::background::{Background, wait_until};
use crate::out_dir::contents;
use crate::{recorded, tool};

#[test]
fn no_command_changes_what_the_user_built() {
    for (name, configuration) in
        [("spared", ""), ("spared-apart", "build.build-dir = 'intermediate'")]
    {
        let project = Project::new(name).manifest("[dependencies]").unguarded();
        let project = project.file(".cargo/config.toml", configuration);
        let build = ["build", "--release", "--target", host()];
        project.bare_cargo().args(build).run().succeeds();
        tool(&project, "audit").run().succeeds().omits("not audited");

        // As cargo-zigbuild does, this links in a way that the tool cannot know of.
        let linker = format!(
            "target.{}.linker = '{}'",
            host(),
            script(&project, "own-cc", "exec cc \"$@\" -Wl,--build-id=0x5eed").display()
        );
        project.bare_cargo().args(build).args(["--config", &linker]).run().succeeds();
        let built = project.folder.join("target").join(host());
        let users = || [contents(&built), contents(&project.folder.join("intermediate"))];
        let before = users();
        for (words, code) in
            [("audit", 0), ("rehearse", 0), ("rehearse --tests", 0), ("build --variants x86-64", 2)]
        {
            tool(&project, &format!("{words} --target {}", host())).run().exits(code);
            assert!(users() == before, "`{words}` changed the build of {name}");
        }
        let own = built.join("release").join(name);
        let advice = format!("not audited. To audit it: cargo cpuguard audit {}\n", own.display());
        tool(&project, "audit").run().succeeds().says(&advice);
    }
}

#[test]
fn a_new_target_folder_is_kept_out_of_backups_and_may_have_braces_in_its_path() {
    let project = Project::new("braces").manifest("[dependencies]").unguarded();
    let moved = project.folder.join("{moved}");
    fs::create_dir(&moved).unwrap();
    for name in ["Cargo.toml", "src"] {
        fs::rename(project.folder.join(name), moved.join(name)).unwrap();
    }
    tool(&project, "audit").current_dir(moved.join("src")).run().succeeds();
    assert!(moved.join("target/CACHEDIR.TAG").is_file());
}

fn script(project: &Project, name: &str, text: &str) -> PathBuf {
    let path = project.clone().file(name, &format!("#!/bin/sh\n{text}\n")).folder.join(name);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Starts the tool with a Cargo that lingers after its first build, for as long as the file
/// `paused` exists. Cargo's own lock is gone by then.
fn start_paused(project: &Project, words: &str) -> Background {
    let cargo = format!(
        "'{}' \"$@\" || exit
        [ \"$1\" = build ] && mkdir once 2>/dev/null || exit 0
        touch paused
        for _ in $(seq 6000); do [ -e paused ] || break; sleep 0.1; done",
        env!("CARGO")
    );
    let _ = fs::remove_dir(project.folder.join("once"));
    let cargo = script(project, "cargo", &cargo);
    let mut run = Background::start(project, "first", tool(project, words).env("CARGO", cargo));
    wait_until(|| project.folder.join("paused").exists() || run.has_ended());
    run
}

/// Starts a second run, lets the first go on, and tells whether the second waited for that.
fn overtake(project: &Project, words: &str) -> (Background, bool) {
    let mut second = Background::start(project, "second", &mut tool(project, words));
    let has_waited = second.comes_to_wait();
    fs::remove_file(project.folder.join("paused")).unwrap();
    (second, has_waited)
}

#[test]
fn two_builds_at_once_each_get_their_own_variant() {
    Project::new("raced").in_lane(|project, _| {
        let first = start_paused(project, "build --out-dir high --variants x86-64-v3");
        let (second, has_waited) = overtake(project, "build --out-dir low --variants x86-64");
        first.finish().succeeds();
        second.finish().succeeds();
        assert_eq!(recorded(&project.folder.join("high/raced"), "cpu"), ["x86-64-v3"]);
        assert_eq!(recorded(&project.folder.join("low/raced"), "cpu"), ["x86-64"]);
        assert!(has_waited);
    });
}

#[test]
fn two_checks_at_once_each_read_their_own_build() {
    let project = Project::new("checked").manifest("[dependencies]").unguarded();
    for command in ["audit", "rehearse"] {
        let words = format!("{command} --baseline x86-64");
        let first = start_paused(&project.clone().cpu("x86-64-v3"), &words);
        let (second, has_waited) = overtake(&project, &words);
        first.finish().exits(1);
        second.finish().succeeds();
        assert!(has_waited);
    }
}

#[test]
fn a_killed_build_leaves_its_lock_to_cargo_and_nothing_to_pile_up() {
    Project::new("killed").in_lane(|project, lane| {
        let words = "build --out-dir dist --variants x86-64";
        let names = || {
            let entries = fs::read_dir(lane.join("cpuguard")).unwrap();
            std::collections::BTreeSet::from_iter(entries.map(|entry| entry.unwrap().file_name()))
        };
        tool(project, words).run().succeeds();
        let before = names();
        drop(start_paused(project, words));
        let (second, has_waited) = overtake(project, words);
        second.finish().succeeds();
        assert_eq!(names(), before);
        assert!(has_waited);
    });
}
