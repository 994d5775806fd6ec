//! `cargo cpuguard build` and `rehearse`.

use std::fs;
use std::process::Command;

use cpuguard_lab::tools::{AARCH64, MINGW, lab, wine};
use cpuguard_lab::{HELLO, Outcome, Project, Run};

use crate::audit::{DOT, with_c};
use crate::{shown, tool};

fn run(project: &Project, words: &str) -> Outcome {
    project.in_lane(|project, _| tool(project, words).run())
}

#[test]
fn a_chain_of_variants_lands_on_the_right_one() {
    let main = r#"#[cpuguard::main] fn main() { println!("{} {} {}", cfg!(target_feature = "avx2"), cfg!(target_feature = "popcnt"), cfg!(kept)) }"#;
    for (target, suffix) in [("x86_64-unknown-linux-gnu", ""), (MINGW, ".exe")] {
        let project = Project::new("app").main(main).target(target).file(
            ".cargo/config.toml",
            "build.rustflags = '--cfg kept -Aunexpected_cfgs -Ctarget-cpu=native'",
        );
        run(
            &project,
            &format!(
                "build --target {target} --out-dir dist --variants x86-64 x86-64-v3 x86-64-v2"
            ),
        )
        .succeeds()
        .says(&format!("PASS app-x86-64{suffix}:"));
        let list: serde_json::Value =
            serde_json::from_slice(&fs::read(project.folder.join("dist/variants.json")).unwrap())
                .unwrap();
        assert_eq!(list["variants"][0]["file"], format!("app{suffix}"));
        assert_eq!(list["variants"][1]["fallback"], format!("app-x86-64{suffix}"));

        let link = project.folder.join(format!("link{suffix}"));
        std::os::unix::fs::symlink(format!("dist/app{suffix}"), &link).unwrap();
        let best =
            if is_x86_feature_detected!("avx2") { "true true true" } else { "false true true" };
        for (level, expected) in [
            ("x86-64-v4", best),
            ("x86-64-v3", best),
            ("x86-64-v2", "false true true"),
            ("x86-64", "false false true"),
        ] {
            let mut command = if suffix.is_empty() { Command::new(&link) } else { wine(&link) };
            command.current_dir("/").env("CPUGUARD_SIMULATE", level).run().prints(expected);
        }
        run(&project, &format!("inspect dist/app{suffix} --cpu nehalem"))
            .succeeds()
            .says("Falls back to app-x86-64-v2");
        if suffix.is_empty() {
            run(&project, "rehearse dist/app --engine qemu").succeeds().says("to app-x86-64-v2\n");
            run(&project, "rehearse dist/app --cpu Opteron_G1")
                .succeeds()
                .says("to app-x86-64-v2\n")
                .says("to app-x86-64\n");
        }
    }
}

#[test]
fn variants_that_cannot_work_write_nothing() {
    let words = "build --out-dir dist --variants x86-64-v3 x86-64";
    let project = with_c("exceeds", "-march=x86-64-v3", DOT, "fn main() { dot() }");
    run(&project, words).exits(1).says("PASS exceeds:").says("FAIL exceeds-x86-64:");
    assert!(!project.folder.join("dist").exists());
    run(&project.unguarded(), words).exits(2).says("put #[cpuguard::main] on its `main`");
}

#[test]
fn rehearsals() {
    let project = Project::new("rehearsed").cpu("x86-64-v3");
    run(&project, "rehearse --cpu EPYC")
        .succeeds()
        .says("ran           x86-64-v3 (baseline)")
        .says("refused       x86-64-v2 (below)")
        .says("ran           EPYC");
    assert_eq!(
        run(&project, "rehearse").stdout.replace("rehearsed", "myapp"),
        format!("ok\n{}", shown("rehearse.md"))
    );
    run(&project, "rehearse --baseline x86-64-v2").exits(1).says("needs more than its baseline");
    run(&project, "rehearse --qemu no-such-qemu").exits(2).says("apt install qemu-user");
    run(&project.clone().cpu("x86-64-v4"), "rehearse --engine qemu")
        .exits(2)
        .says("this QEMU lacks avx512bw")
        .says("refused       x86-64-v3");
    run(&project.unguarded(), "rehearse --baseline x86-64-v3")
        .exits(1)
        .says("crashed       x86-64-v2")
        .says("in rehearsed::main");

    let project = Project::new("rehearsed").target(AARCH64).cpu("neoverse-n1");
    let words = format!(
        "rehearse --target {AARCH64} --qemu {}",
        lab("qemu/bin/qemu-execve-aarch64").display()
    );
    run(&project, &words)
        .succeeds()
        .says("ran           cortex-a76")
        .says("refused       cortex-a53");
}

#[test]
fn a_crash_is_traced_and_a_trap_is_not_the_cpus_fault() {
    let project = with_c(
        "traced",
        "-march=x86-64-v3",
        DOT,
        "fn main() { if std::env::args().count() == 2 { dot() } }",
    );
    run(&project, "rehearse").succeeds();
    run(&project, "rehearse -- go").exits(1).says("needs avx: `v").says("in ggml_dot (traced, ");

    let project = project.file(
        "main.c",
        "float ggml_dot(); int main(void) { float a[9] = {0}; return ggml_dot(a, a, 9); }",
    );
    project
        .command("gcc")
        .args(["-O2", "-mavx", "-shared", "native.c", "-o", "libdot.so"])
        .run()
        .succeeds();
    project.command("gcc").args(["main.c", "./libdot.so", "-o", "main"]).run().succeeds();
    run(&project, "rehearse main").exits(1).says("in ggml_dot (libdot.so, ");

    let project = Project::new("trapped")
        .main("#[cpuguard::main] fn main() { unsafe { std::arch::asm!(\"ud2\") } }");
    for words in ["rehearse", "rehearse --engine qemu"] {
        run(&project, words).exits(2).says("not the CPU's fault: `ud2` in trapped::main");
    }
}

#[test]
fn tests_that_compute_wrong_numbers_at_the_baseline_fail() {
    let test = "#[test] fn zeros() { assert_eq!(std::hint::black_box(1u32).leading_zeros(), 31); assert!(std::fs::exists(\"Cargo.toml\").unwrap()) }";
    let project = Project::new("tested-below")
        .main(&format!("{HELLO} {test}"))
        .flags("-Ctarget-feature=+lzcnt");
    run(&project, "rehearse --tests --baseline x86-64-v3").succeeds().says("ran ");
    run(&project, "rehearse --tests --baseline x86-64-v2").exits(1).says("needs lzcnt: `lzcnt");
    run(&project, "rehearse --tests --baseline x86-64-v2 --engine qemu")
        .exits(1)
        .says("though it succeeds on the emulator's best CPU");
}
