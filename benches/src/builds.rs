//! Build times, and the start-up time of builds for several CPUs.

use std::fs;
use std::process::Command;

use cpuguard_lab::tools::{host, tool};
use cpuguard_lab::{HELLO, Project, Run};

use crate::{medians, seconds, table, write_payload};

pub fn clean() {
    let multiversion = format!("#[multiversion::multiversion(targets = \"simd\")] {HELLO}");
    let mut projects = [
        Project::new("clean-attribute"),
        Project::new("clean-multiversion")
            .manifest("[dependencies]\nmultiversion = '0.9'")
            .main(&multiversion),
        Project::new("clean-item")
            .manifest(
                "[dependencies]\ncpuguard = { path = '$REPOSITORY', default-features = false }",
            )
            .main(&format!("cpuguard::guard!(); {HELLO}")),
        Project::new("clean-emit")
            .manifest("[build-dependencies]\ncpuguard-build.path = '$REPOSITORY/cpuguard-build'")
            .file("build.rs", "fn main() { cpuguard_build::emit() }"),
        Project::new("clean-nothing").manifest("[dependencies]").unguarded(),
    ];
    let figures = clean_seconds(&mut projects);
    table(
        "A clean debug build of hello world",
        "s",
        &["#[cpuguard::main]", "multiversion", "guard!", "with emit()", "no dependency"],
        &figures,
    );
    println!(
        "Running cpuguard's build scripts, emit() among them: {:.2} s",
        script_seconds(&projects[3])
    );
    beside_syn();
}

fn beside_syn() {
    let with = |name: &str, cpuguard: &str, guard: &str| {
        Project::new(name)
            .manifest(&format!("[dependencies]\nthiserror = '2'\n{cpuguard}"))
            .main(&format!("{guard} {HELLO}"))
    };
    let figures = clean_seconds(&mut [
        with("syn-attribute", "cpuguard.path = '$REPOSITORY'", "#[cpuguard::main]"),
        with(
            "syn-item",
            "cpuguard = { path = '$REPOSITORY', default-features = false }",
            "cpuguard::guard!();",
        ),
        with("syn-alone", "", ""),
    ]);
    table(
        "The same, where thiserror already builds syn",
        "s",
        &["#[cpuguard::main]", "guard!", "no guard"],
        &figures,
    );
}

fn clean_seconds(projects: &mut [Project]) -> Vec<f64> {
    projects.iter().for_each(|project| _ = project.bare_cargo().arg("fetch").run().succeeds());
    medians(5, projects, |project| {
        let _ = fs::remove_dir_all(project.folder.join("target"));
        seconds(project.bare_cargo().args(["build", "--offline"]), &[0])
    })
}

/// From the report of a clean build, one job at a time.
pub fn script_seconds(project: &Project) -> f64 {
    let _ = fs::remove_dir_all(project.folder.join("target"));
    project.bare_cargo().args(["build", "--timings", "-j1"]).run().succeeds();
    let report =
        fs::read_to_string(project.folder.join("target/cargo-timings/cargo-timing.html")).unwrap();
    let is_ours = |unit: &&str| {
        unit.contains("\"run-custom-build\"")
            && ["\"cpuguard", &format!("\"{}\"", project.name)]
                .iter()
                .any(|name| unit.starts_with(name))
    };
    let duration =
        |unit: &str| unit.split("\"duration\": ").nth(1)?.split(',').next()?.parse::<f64>().ok();
    report.split("\"name\": ").filter(is_ours).filter_map(duration).sum()
}

pub fn fallback() {
    let main = "fn main() { let payload: &[u8] = std::hint::black_box(include_bytes!(\"payload\")); assert!(payload[..64].iter().map(|&byte| f32::from(byte)).sum::<f32>() > 0.0) }";
    for (size, bytes) in [("300 KB", 64), ("20 MB", 20 << 20)] {
        let project = Project::new("started").env("CARGO_PROFILE_RELEASE_STRIP", "true").main(main);
        write_payload(&project, bytes);
        let plain = project.clone().cpu("x86-64-v3").build();
        let peer = project.clone().manifest("[dependencies]");
        peer.bare_cargo()
            .args(["multivers", "--cpus=x86-64,x86-64-v3", "--out-dir=multivers"])
            .run()
            .succeeds();
        peer.bare_cargo()
            .args(["sonic", "--target-cpus=x86-64-v3", "build", "--release"])
            .run()
            .succeeds();
        let project = project.manifest("").main(&format!("#[cpuguard::main] {main}"));
        // No CPU since 2016 has TBM, so that variant really falls back.
        for (folder, variants) in
            [("best", "x86-64-v3 x86-64"), ("second", "x86-64-v3+tbm x86-64-v3")]
        {
            tool(&project, &format!("build --out-dir {folder} --variants {variants}"))
                .run()
                .succeeds();
        }
        let sonic = format!("target/sonic/{}/release/started", host());
        let programs = ["second/started", "multivers/started", &sonic, "best/started"]
            .map(|path| project.folder.join(path));
        let mut commands = Vec::from_iter(programs.iter().chain([&plain]).map(Command::new));
        let times = medians(301, &mut commands, |command| seconds(command, &[0]) * 1e3);
        let added = Vec::from_iter(times.iter().map(|time| time - times[4]));
        let title = format!("Added to the {:.3} ms that a {size} program takes", times[4]);
        table(
            &title,
            "ms",
            &["after a fallback", "cargo-multivers", "cargo-sonic", "on the best CPU"],
            &added,
        );
    }
}
