//! The guard and its record under every way of compiling and linking.

use std::fs;

use cpuguard_lab::tools::{MINGW, copy_folder, llvm, on, wine};
use cpuguard_lab::{HELLO, Project, Run, V3, repository};

use crate::{recorded, shown};

#[track_caller]
pub fn guards_v3(project: &Project) {
    let program = project.build();
    on("Haswell", &program).prints("ok");
    on("Nehalem", &program).refuses(V3);
    on("Opteron_G1", &program).exits(78);
    llvm("strip").arg(&program).run().succeeds();
    assert!(recorded(&program, "requires")[0].starts_with("avx avx2 bmi1 bmi2 cmpxchg16b"));
}

#[test]
fn profiles() {
    let project = Project::new("profiles").cpu("x86-64-v3");
    guards_v3(&project.clone().debug());
    for (key, value) in
        [("OPT_LEVEL", "z"), ("LTO", "thin"), ("LTO", "fat"), ("PANIC", "abort"), ("STRIP", "true")]
    {
        guards_v3(&project.clone().env(&format!("CARGO_PROFILE_RELEASE_{key}"), value));
    }
}

#[test]
fn linking() {
    for flags in [
        "-Ctarget-feature=+crt-static",
        "-Crelocation-model=static",
        "-Crelocation-model=static -Ctarget-feature=+crt-static",
        "-Clink-arg=-fuse-ld=bfd",
        "-Clink-arg=-fuse-ld=mold",
        "-Cinstrument-coverage",
    ] {
        let project = Project::new("linking").flags(&format!("-Ctarget-cpu=x86-64-v3 {flags}"));
        guards_v3(&project.main(&format!("#[cpuguard::main] {HELLO}")));
    }
    // Coverage leaves its data in the working directory.
    let profiles = fs::read_dir(".")
        .unwrap()
        .flatten()
        .filter(|file| file.path().extension() == Some("profraw".as_ref()));
    assert!(profiles.map(|file| fs::remove_file(file.path()).unwrap()).count() > 0);
}

/// Such a program links nothing of the core, whichever order the linker reads the archives in.
#[test]
fn a_program_that_never_calls_cpuguard_links() {
    let project = Project::new("idle").main(&format!("use cpuguard as _; {HELLO}"));
    for linker in ["bfd", "gold", "mold"] {
        on("Nehalem", project.clone().flags(&format!("-Clink-arg=-fuse-ld={linker}")).build())
            .prints("ok");
    }
    wine(project.target(MINGW).build()).run().prints("ok");
}

#[test]
fn test_binaries() {
    let project = Project::new("tested")
        .cpu("x86-64-v3")
        .debug()
        .main("#[cpuguard::main] fn main() {} #[test] fn test() {}");
    let runner = |model: &str| {
        project.clone().env(
            "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER",
            format!("qemu-x86_64 -cpu {model}"),
        )
    };
    runner("Haswell").cargo("test").succeeds().says("1 passed");
    runner("Nehalem").cargo("test").refuses(V3);
}

#[test]
fn two_guards_and_two_versions() {
    let project = Project::new("twice").cpu("x86-64-v3");
    copy_folder(repository(), &project.folder.with_file_name("next-version"));
    let manifest = fs::read_to_string(repository().join("Cargo.toml"))
        .unwrap()
        .replace(env!("CARGO_PKG_VERSION"), "99.0.0");
    let project = project
        .file("../next-version/Cargo.toml", &manifest)
        .manifest("next = { package = 'cpuguard', path = '../next-version' }")
        .main(&format!("cpuguard::guard!(); cpuguard::guard!(help = \"2\"); next::guard!(require(x86_64 = \"adx\")); {HELLO}"));
    for lto in ["off", "fat"] {
        let program = project.clone().env("CARGO_PROFILE_RELEASE_LTO", lto).build();
        on("Broadwell", &program).prints("ok");
        on("Haswell", &program).refuses("adx");
        assert_eq!(on("Nehalem", &program).exits(78).stderr.matches("cannot run").count(), 1);
        assert_eq!(recorded(&program, "program").len(), 3);
    }
}

#[test]
fn the_record_is_as_documented_and_reproducible() {
    let build = |name| {
        let project = Project::new("recorded").cpu("x86-64-v2").options("help = \"Ask.\"");
        let target = project.folder.join(name);
        project
            .bare_cargo()
            .args(["build", "--release", "--target-dir"])
            .arg(&target)
            .run()
            .succeeds();
        fs::read(target.join("release/recorded")).unwrap()
    };
    let (program, expected) = (build("one"), shown("record.md").replace("\\0\n", "\0"));
    assert!(program.windows(expected.len()).any(|window| window == expected.as_bytes()));
    assert!(program == build("another folder"));
}
