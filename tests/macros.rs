//! What compiles, and what the compiler says of what does not.

use std::process::Command;

use cpuguard_lab::{Project, Run};

/// A requirement of each architecture that `CPUGUARD_SIMULATE` can take away.
const REQUIRE: &str =
    r#"require(x86_64 = "adx", aarch64 = "sm4", riscv64 = "zbb", powerpc64 = "pwr10")"#;
const LOWEST: &str = if cfg!(target_arch = "aarch64") { "armv8-a" } else { "x86-64" };

#[track_caller]
fn is_guarded(project: Project) {
    let program = project.debug().build();
    Command::new(&program).env("CPUGUARD_IGNORE", "all").run().succeeds();
    Command::new(&program)
        .env("CPUGUARD_SIMULATE", LOWEST)
        .run()
        .exits(78)
        .says("cannot run on this CPU");
}

#[test]
fn any_main_under_strict_lints() {
    let strict = "#![forbid(unsafe_code)] #![deny(warnings, unused, clippy::pedantic)]";
    let main = "fn main() -> Result<std::process::ExitCode, String> { Ok(0.into()) }";
    is_guarded(
        Project::new("strict").main(&format!("{strict} #[cpuguard::main({REQUIRE})] {main}")),
    );
    let main = r#"#[unsafe(no_mangle)] extern "C" fn main() -> i32 { 0 }"#;
    is_guarded(
        Project::new("no-main").main(&format!("#![no_main] #[cpuguard::main({REQUIRE})] {main}")),
    );
}

#[test]
fn above_and_below_tokio() {
    let project = Project::new("with-tokio")
        .manifest("tokio = { version = '1', features = ['macros', 'rt'] }");
    let (ours, theirs) =
        (format!("#[cpuguard::main({REQUIRE})]"), "#[tokio::main(flavor = \"current_thread\")]");
    is_guarded(
        project.clone().main(&format!("{ours} {theirs} async fn main() {{ async {{}}.await }}")),
    );
    is_guarded(project.main(&format!("{theirs} {ours} async fn main() {{ async {{}}.await }}")));
}

#[test]
fn a_renamed_dependency_in_an_old_edition() {
    let project = Project::new("renamed")
        .manifest("[dependencies]\ncheck = { package = 'cpuguard', path = '$REPOSITORY' }");
    let manifest =
        std::fs::read_to_string(project.folder.join("Cargo.toml")).unwrap().replace("2024", "2018");
    is_guarded(
        project
            .file("Cargo.toml", &manifest)
            .main(&format!("#[check::main({REQUIRE})] fn main() {{}}")),
    );
}

#[test]
fn without_macros_there_is_no_outside_dependency_and_no_rebuild() {
    let project = Project::new("plain")
        .manifest("[dependencies]\ncpuguard = { path = '$REPOSITORY', default-features = false }")
        .main(&format!(
            "const HELP: &str = \"help\"; cpuguard::guard!({REQUIRE}, help = HELP); fn main() {{}}"
        ));
    is_guarded(project.clone());
    let tree = project.bare_cargo().args(["tree", "--prefix=none"]).run();
    assert!(
        tree.succeeds().stdout.lines().skip(1).all(|line| line.starts_with("cpuguard")),
        "{}",
        tree.stdout
    );
    project.in_lane(|project, _| {
        project.bare_cargo().arg("build").run().succeeds();
        project.bare_cargo().arg("build").run().succeeds().omits("Compiling");
    });
}

#[test]
fn a_mistake_is_an_error_at_its_token() {
    for (options, token, advice) in [
        (r#"require(x86_64 = "avx22")"#, "\"avx22", "did you mean `avx2`?"),
        (r#"help = "", require(aarch64 = "neon+dotprd")"#, "\"neon", "did you mean `dotprod`?"),
        (r#"require(x86_64 = "sve")"#, "\"sve", "it belongs to aarch64"),
        (r#"require(x86_46 = "adx")"#, "x86_46", "x86_64"),
        (r#"on_mising = "warn""#, "on_mising", "on_missing"),
        (r#"on_missing = "wran""#, "\"wran", "did you mean \"warn\"?"),
        (r#"help = "a", help = "b""#, "help = \"b", "more than once"),
    ] {
        let column = "#[cpuguard::main(".len() + options.find(token).unwrap() + 1;
        let outcome = Project::new("mistake").debug().options(options).cargo("check");
        outcome
            .exits(101)
            .says(advice)
            .says(&format!("main.rs:1:{column}\n"))
            .omits("`main` function not found");
    }
    Project::new("mistake")
        .debug()
        .main("#[cpuguard::main] struct S; fn main() {}")
        .cargo("check")
        .says("goes on a function");
}
