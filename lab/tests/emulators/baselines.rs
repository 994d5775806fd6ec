//! `cpuguard_build::emit()`, and what the build records.

use std::process::Command;

use cpuguard_lab::tools::{AARCH64, on, qemu};
use cpuguard_lab::{HELLO, Project, Run, V3};

use crate::recorded;

const EMIT: &str = "[build-dependencies]\ncpuguard-build.path = '$REPOSITORY/cpuguard-build'";

fn emitting(name: &str, rest: &str) -> Project {
    Project::new(name)
        .manifest(&format!("{EMIT}\n{rest}"))
        .file("build.rs", "fn main() { cpuguard_build::emit() }")
}

fn baseline(level: &str) -> String {
    format!("[package.metadata.cpuguard]\nbaseline = {{ x86_64 = '{level}' }}")
}

/// A wrapper that runs rustc on an emulated CPU where it is asked what `native` means, or compiles the guard.
fn builder_is(project: Project, model: &str) -> Project {
    let script = "#!/bin/sh\ncase \"$*\" in *--print*native*|*native*--print*|*name?moved*|*target-cpus*) exec qemu-x86_64 -cpu \"$MODEL\" \"$@\" ;; esac\nexec \"$@\"";
    let project = project.file("wrapper", script);
    project.command("chmod").args(["+x", "wrapper"]).run().succeeds();
    let (wrapper, sysroot) =
        (project.folder.join("wrapper"), Command::new("rustc").arg("--print=sysroot").run().stdout);
    project.toolchain(sysroot.trim().into()).env("RUSTC_WRAPPER", wrapper).env("MODEL", model)
}

#[test]
fn a_release_above_its_baseline_fails_and_says_why() {
    let project = emitting("above", &baseline("x86-64"));
    let native = project.clone().cpu("native");
    native
        .cargo("build")
        .exits(101)
        .says("popcnt")
        .says("from `-Ctarget-cpu=native` in RUSTFLAGS")
        .says("CPUGUARD_BASELINE=any");
    native.clone().debug().cargo("build").succeeds().says("needs more than its baseline, x86-64");
    native.env("CPUGUARD_BASELINE", "any").cargo("build").succeeds().omits("baseline");

    let project = project.file(
        ".cargo/config.toml",
        "[build]\nrustflags = [\"-C\", \"target-feature=+adx,+rdrand\"]",
    );
    let outcome = project.cargo("build");
    outcome
        .exits(101)
        .says("from `-Ctarget-feature=+adx` in ")
        .says(".cargo/config.toml:2")
        .says("CPUGUARD_BASELINE=x86-64+adx+rdrand");
    project
        .env("CPUGUARD_BASELINE", "x86-64+adx+rdrand")
        .cargo("build")
        .succeeds()
        .omits("baseline");
}

#[test]
fn a_release_below_its_baseline_warns() {
    let project = emitting("below", &baseline("x86-64-v3").replace("package", "workspace")).file(
        ".cargo/config.toml",
        "[target.x86_64-unknown-linux-gnu]\nrustflags = ['-Ctarget-cpu=x86-64-v3']",
    );
    project.cargo("build").succeeds().omits("baseline");
    project
        .flags("-Dwarnings")
        .cargo("build")
        .succeeds()
        .says("below its baseline")
        .says("config.toml:2 sets")
        .says("RUSTFLAGS replaces");
}

#[test]
fn a_dropped_flag_is_put_down_to_its_real_cause() {
    let configured =
        |text: &str| emitting("dropped", &baseline("x86-64-v3")).file(".cargo/config.toml", text);
    let v3 = "build.rustflags = ['-Ctarget-cpu=x86-64-v3']";
    let outcome =
        configured(&format!("{v3}\ntarget.'cfg(unix)'.rustflags = ['-Dwarnings']")).cargo("build");
    outcome
        .succeeds()
        .says("config.toml:1 sets")
        .says("Flags for a target replace")
        .omits("RUSTFLAGS");

    let project = configured(v3);
    for words in
        ["init -q", "add -A", "-c user.name=lab -c user.email=lab@example.org commit -qm all"]
    {
        project.command("git").args(words.split(' ')).run().succeeds();
    }
    let outcome = project.in_lane(|project, _| {
        let mut install = project.bare_cargo();
        install.args([
            "install",
            "--force",
            "--root=installed",
            "--target=x86_64-unknown-linux-gnu",
            "--git",
        ]);
        install.arg(format!("file://{}", project.folder.display())).arg("dropped").run()
    });
    outcome.succeeds().says("below its baseline").says("`cargo install`").omits("RUSTFLAGS");
}

#[test]
fn mistakes_in_the_manifest_are_named() {
    for (line, error) in [
        ("basline = {}", "`basline` in [package.metadata.cpuguard]; did you mean `baseline`?"),
        ("baseline = { x86-64 = 'x86-64' }", "did you mean `x86_64`?"),
        (
            "baseline = { x86_64-unknown-linux-gun = 'x86-64' }",
            "did you mean `x86_64-unknown-linux-gnu`?",
        ),
        (
            "baseline = { aarch64 = 'armv8.2-a+dotprd' }",
            "`dotprd` for aarch64; did you mean `dotprod`?",
        ),
        ("baseline = 'x86-64-v3'", "must be a table such as"),
    ] {
        emitting("misspelt", &format!("[package.metadata.cpuguard]\n{line}"))
            .cargo("build")
            .exits(101)
            .says(error);
    }
}

#[test]
fn c_flags_count_only_where_c_is_built() {
    let with_flags = |project: Project| project.env("CFLAGS", "-O2 -march=x86-64-v3");
    on("Nehalem", with_flags(emitting("pure", "")).build()).prints("ok");
    on("Opteron_G1", emitting("pure", "").env("CC", "/no/compiler").build()).prints("ok");

    let project = with_flags(emitting(
        "with-c",
        "[dependencies]\ncpuguard.path = '$REPOSITORY'\nnative.path = 'native'",
    ))
    .file("native/Cargo.toml", "[package]\nname = 'native'\n[build-dependencies]\ncc = '1'")
    .file("native/src/lib.rs", "")
    .file("native/build.rs", "fn main() {}");
    on("Nehalem", project.build()).refuses(V3).says("built for: x86-64-v3\n").omits("rebuild");
    on(
        "Nehalem",
        project.clone().env("CFLAGS_x86_64_unknown_linux_gnu", "-march=x86-64-v2").build(),
    )
    .prints("ok");
    project
        .clone()
        .env("CPUGUARD_BASELINE", "x86-64-v2")
        .cargo("build")
        .exits(101)
        .says("from `-march=x86-64-v3` in CFLAGS");
    let arm = project.target(AARCH64).env("CFLAGS", "-march=armv8.1-a").build();
    qemu("aarch64", "cortex-a72", arm).run().refuses("lse rdm");
}

#[test]
fn a_builder_adds_requirements() {
    let script =
        r#"fn main() { cpuguard_build::Builder::new().require("adx").c_flags(["-mbmi2"]).emit() }"#;
    let project = emitting("builder", "").file("build.rs", script);
    on("IvyBridge", project.build()).refuses("adx bmi2");
    project
        .file("build.rs", &script.replace("adx", "adxx"))
        .cargo("build")
        .exits(101)
        .says("did you mean `adx`?");
}

#[test]
fn the_record_covers_every_cpu_that_native_has_meant() {
    let project = Project::new("moved").cpu("native").debug();
    let build_on = |model, edit: usize| {
        let project = builder_is(project.clone(), model)
            .main(&format!("#[cpuguard::main] {HELLO} // {edit}"));
        project
            .bare_cargo()
            .args(["build", "--target", "x86_64-unknown-linux-gnu"])
            .run()
            .succeeds();
        project
            .bare_cargo()
            .args(["build", "--target", "x86_64-unknown-linux-gnu"])
            .run()
            .succeeds();
        project
            .bare_cargo()
            .args(["build", "--target", "x86_64-unknown-linux-gnu"])
            .run()
            .omits("Compiling");
        recorded(&project.folder.join("target/x86_64-unknown-linux-gnu/debug/moved"), "requires")
            .concat()
    };
    let first = build_on("Nehalem", 1);
    assert!(first.contains("sse4.2") && !first.contains("avx"), "{first}");
    assert!(build_on("Haswell", 2).contains("avx2"));
    assert!(build_on("Nehalem", 3).contains("avx2"));
}

#[test]
fn build_scripts_on_a_lesser_builder_survive_or_say_to_pass_target() {
    let project = Project::new("lesser").cpu("x86-64-v4").env("CARGO_PROFILE_DEV_DEBUG", "false");
    // On a builder without AVX-512 this may itself stop, with the same advice.
    let built = project.bare_cargo().arg("check").run();
    let pattern =
        ["target/debug/build", "-path", "*/build/cpuguard*/out/build_script_*", "-executable"];
    let found = project.command("find").args(pattern).run();
    let scripts = Vec::from_iter(found.stdout.lines().map(|script| project.folder.join(script)));
    assert!(!scripts.is_empty(), "{built:?}");
    for script in scripts {
        let mut command = qemu("x86_64", "Nehalem", script);
        command.env("OUT_DIR", &project.folder).env("TARGET", "x86_64-unknown-linux-gnu");
        match command.run() {
            // The script for the tables alone does next to nothing.
            survivor if survivor.status.success() => _ = survivor.omits("rustc-env"),
            outcome => _ = outcome.exits(1).says("Pass `--target`"),
        }
    }
}
