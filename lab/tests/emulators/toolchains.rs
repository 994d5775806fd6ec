//! Other compilers, and other ways to call Cargo.

use std::process::Command;

use cpuguard_lab::tools::{copy_folder, lab, on};
use cpuguard_lab::{HELLO, Project, Run, V3, repository};

#[test]
fn check_clippy_rustdoc_and_miri() {
    let project = Project::new("linted").flags("-Ctarget-cpu=x86-64-v3 -Dwarnings").debug();
    let project =
        project.main("//! Docs.\n#[cpuguard::main(require(x86_64 = \"adx\"))]\nfn main() {}");
    for command in ["check", "clippy -- -Dclippy::pedantic -Dclippy::nursery", "doc"] {
        project.clone().env("DOCS_RS", "1").cargo(command).succeeds().omits("warning");
    }
    on("Opteron_G1", project.flags("--cfg=miri").build()).prints("");
}

#[test]
fn build_std_and_sanitizers() {
    let project =
        Project::new("unstable").toolchain(lab("rust")).env("RUSTC_BOOTSTRAP", "1").debug();
    // No sysroot holds `core` for this target.
    let project_for = project.clone().target("x86_64-unknown-freebsd").cpu("x86-64-v3");
    let library = project_for.library("'rlib'", "#![no_std] cpuguard::guard!();");
    library.cargo("build -Zbuild-std=core").succeeds().omits("warning");

    let project =
        Project::new("unstable").toolchain(lab("rust")).env("RUSTC_BOOTSTRAP", "1").debug();
    project.clone().cpu("x86-64-v3").cargo("build -Zbuild-std").succeeds();
    on("Nehalem", project.output("unstable")).refuses(V3);
    for sanitizer in ["address", "thread"] {
        let program = project.clone().flags(&format!("-Ctarget-cpu=x86-64-v2 -Zsanitizer={sanitizer} -Cunsafe-allow-abi-mismatch=sanitizer")).build();
        Command::new(&program).run().prints("ok");
        Command::new(&program).env("CPUGUARD_SIMULATE", "x86-64").run().exits(78);
    }
}

/// A git repository of this checkout as it stands, and its URL.
pub fn git_url(project: &Project) -> String {
    let clone = project.folder.with_extension("git");
    let _ = std::fs::remove_dir_all(&clone);
    copy_folder(repository(), &clone);
    for words in
        ["init -q", "add -A", "-c user.name=lab -c user.email=lab@example.org commit -qm snapshot"]
    {
        Command::new("git").args(words.split(' ')).current_dir(&clone).run().succeeds();
    }
    format!("file://{}", clone.display())
}

#[test]
fn from_git_then_vendored_offline_in_a_path_with_spaces() {
    let mut project = Project::new("vendored").cpu("x86-64-v3");
    let url = git_url(&project);
    project = project.manifest(&format!("[dependencies]\ncpuguard.git = '{url}'"));

    // Cargo hides the warnings of a git dependency's build script.
    let wasm = project.clone().target("wasm32-unknown-unknown");
    wasm.clone().flags("").cargo("build").succeeds().omits("warning");
    wasm.flags("-Ctarget-feature=+simd128")
        .cargo("build")
        .succeeds()
        .says("cannot check the CPU on this architecture, and the build enables: simd128");
    let project_on_bare_metal = project
        .clone()
        .target("x86_64-unknown-none")
        .env("RUSTC_BOOTSTRAP", "1")
        .flags("-Ctarget-feature=+bmi2");
    let bare = project_on_bare_metal.main("#![no_std] #![no_main] cpuguard::guard!(); #[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }");
    bare.cargo("check -Zbuild-std=core").succeeds().says("has no guard");

    project = project.main(&format!("#[cpuguard::main] {HELLO}"));
    let moved = project.folder.join("../with some spaces");
    copy_folder(&project.folder, &moved);
    project.folder = moved;
    let configuration = project.bare_cargo().args(["vendor", "the sources"]).run();
    let project = project.file(".cargo/config.toml", &configuration.succeeds().stdout);
    project
        .bare_cargo()
        .args(["build", "--frozen", "--target=x86_64-unknown-linux-gnu"])
        .run()
        .succeeds();
    on("Nehalem", project.folder.join("target/x86_64-unknown-linux-gnu/debug/vendored"))
        .refuses(V3);
}

#[test]
fn a_core_that_does_not_compile_fails_the_build() {
    let script = "#!/bin/sh\ncase \"$*\" in *cpuguard_core*staticlib*) echo 'error: out of luck' >&2; exit 1 ;; esac\nexec rustc \"$@\"";
    let project = Project::new("coreless").cpu("x86-64-v3").debug().file("failing-rustc", script);
    project.command("chmod").args(["+x", "failing-rustc"]).run().succeeds();
    let mut cargo = project.bare_cargo();
    cargo
        .args(["check", "--target=x86_64-unknown-linux-gnu"])
        .env("RUSTC", project.folder.join("failing-rustc"));
    cargo.run().exits(101).says("would have no guard: error: out of luck");
}
