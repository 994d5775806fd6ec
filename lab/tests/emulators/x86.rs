//! The guard on emulated x86-64 CPUs.

use std::collections::BTreeSet;
use std::process::Command;

use cpuguard_lab::tools::{on, qemu};
use cpuguard_lab::{HELLO, Project, Run, V2, V3, V4};

use crate::{COMPILE_INITIALISER, INITIALISER, WITH_CC};

#[test]
fn v3_is_refused_with_advice_that_fits() {
    let project = Project::new("myapp").cpu("x86-64-v3");
    let program = project.build();
    on("Nehalem", project.unguarded().build()).faults();
    on("Haswell", &program).prints("ok");
    on("Haswell,vendor=CentaurHauls", &program).prints("ok");
    on("Nehalem", &program).refuses(V3).says("Set its CPU type").says("-Ctarget-cpu=x86-64-v2.");
    on("Nehalem,-hypervisor", &program).refuses(V3).says("This CPU lacks").omits("virtual");
    on("kvm64", &program).exits(78).says("Set its CPU type").says("-Ctarget-cpu=x86-64.");
    on("Haswell,-bmi2", &program).refuses("bmi2");
    on("Haswell,-xsave", &program).refuses("avx avx2 f16c fma xsave").says("operating system");
    on("Haswell,-avx", &program).refuses("avx avx2 f16c fma");
}

#[test]
fn single_features() {
    let build =
        |flags: &str| Project::new("single").flags(&format!("-Ctarget-feature={flags}")).build();
    on("Skylake-Client", build("+sse4a"))
        .refuses("sse4a")
        .says("AMD CPUs only")
        .says("-Ctarget-feature=-sse4a.");
    on("Nehalem,level=4", build("+bmi1")).refuses("bmi1");
    on("Haswell,-rdrand", build("+rdrand")).refuses("rdrand");
    on("Haswell,-rdrand", Project::new("single").cpu("haswell").build()).prints("ok");
    let program =
        Project::new("single").cpu("x86-64-v2").options(r#"require(x86_64 = "adx")"#).build();
    on("Haswell", &program).refuses("adx").says("built for: x86-64-v2+adx").omits("rebuild");
    on("Broadwell", &program).prints("ok");
    assert!(
        on("EPYC", Project::new("single").cpu("bdver1").build()).missing().ends_with("fma4 xop")
    );
}

#[test]
fn lzcnt_would_compute_wrong_numbers() {
    let main = "fn main() { println!(\"{}\", std::hint::black_box(1u32).leading_zeros()) }";
    let project = Project::new("lzcnt").flags("-Ctarget-feature=+lzcnt").main(main);
    on("IvyBridge", project.build()).prints("0");
    on("IvyBridge", project.main(&format!("cpuguard::guard!(); {main}")).build()).refuses("lzcnt");
}

#[test]
fn a_feature_newer_than_the_table_warns_and_runs() {
    let project = Project::new("newer").flags("-Ctarget-feature=+crt-static,+avx9000");
    let project = project.main(&format!("#![deny(warnings)] #[cpuguard::main] {HELLO}"));
    project.cargo("build").succeeds().says("will not check them: avx9000\n");
    on("Opteron_G1", project.output("newer")).prints("ok");
}

#[test]
fn flags_that_no_build_script_sees() {
    let project = Project::new("late");
    project.cargo("rustc -- -Ctarget-cpu=x86-64-v3").succeeds();
    on("Nehalem", project.output("late")).refuses(V3).says("built for: x86-64-v3\n");
}

#[test]
fn cpp_initialisers_come_after_the_guard() {
    let project = Project::new("initialiser").cpu("x86-64-v3").file("early.cpp", INITIALISER);
    project
        .command("g++")
        .args(["-shared", "-fPIC", "-mavx2", "early.cpp", "-o", "libshared.so"])
        .run()
        .succeeds();
    let link = format!(
        "fn main() {{ println!(\"cargo::rustc-link-arg=-Wl,--no-as-needed,{}/libshared.so\") }}",
        project.folder.display()
    );
    for script in [COMPILE_INITIALISER, &link] {
        let project = project.clone().manifest(WITH_CC).file("build.rs", script);
        on("Nehalem", project.clone().main("fn main() {}").build()).faults();
        let program = project.options("").build();
        on("Nehalem", &program).refuses(V3);
        on("Haswell", &program).prints("initialiser\nok");
    }
}

#[test]
fn check_itself_is_portable() {
    let main = "fn main() { if let Err(error) = cpuguard::check() { eprintln!(\"{error}\"); std::process::exit(78) } }";
    let program = Project::new("checked").cpu("x86-64-v3").main(main).build();
    on("Nehalem", &program).refuses(V3);
    on("Haswell", &program).prints("");
}

/// Valgrind runs ADX, and leaves it out of CPUID.
#[test]
fn valgrind_is_shown_the_override() {
    let program = Project::new("valgrind").flags("-Ctarget-feature=+adx").build();
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["-q", "--error-exitcode=9"]).arg(program);
    valgrind.run().refuses("adx").says("CPUGUARD_IGNORE");
    valgrind.env("CPUGUARD_IGNORE", "adx").run().prints("ok");
}

#[test]
fn a_pass_makes_no_system_call_and_so_needs_no_files() {
    let project = Project::new("quiet").cpu("x86-64-v3");
    let calls = |program| {
        let mut traced = Command::new("qemu-x86_64");
        let outcome = traced.args(["-strace", "-cpu", "Haswell"]).arg(program).env_clear().run();
        Vec::from_iter(
            outcome
                .succeeds()
                .stderr
                .lines()
                .filter_map(|line| Some(line.split([' ', '(']).nth(1)?.to_owned())),
        )
    };
    let guarded = calls(project.build());
    assert!(guarded.contains(&"write".to_owned()));
    assert_eq!(guarded, calls(project.unguarded().build()));
}

/// The standard library's detector, in a baseline build, is the oracle. It lacks LAHF, and ties XSAVE to AVX.
#[test]
fn every_model_is_told_exactly_what_it_lacks() {
    let tests = [V2, V3, V4].join(" ").replace("lahfsahf ", "").replace("xsave ", "");
    let tests = tests
        .split(' ')
        .map(|name| format!("if !is_x86_feature_detected!({name:?}) {{ print!(\"{name} \") }}"));
    let lahf = "if std::arch::x86_64::__cpuid(0x8000_0001).ecx & 1 == 0 { print!(\"lahfsahf \") } \
        if std::arch::x86_64::__cpuid(1).ecx >> 26 & 3 != 3 { print!(\"xsave\") }";
    let oracle = Project::new("oracle")
        .main(&format!("fn main() {{ {} unsafe {{ {lahf} }} }}", String::from_iter(tests)))
        .build();
    let levels = [2, 3, 4].map(|level| {
        Project::new(&format!("level-{level}")).cpu(&format!("x86-64-v{level}")).build()
    });
    let listing = qemu("x86_64", "help", "").run().stdout;
    let mut tried = 0;
    for model in listing.lines().filter_map(|line| line.strip_prefix("x86 ")?.split(' ').next()) {
        // These have no 64-bit mode.
        let lacking = on(model, &oracle);
        if !lacking.status.success() {
            assert!(
                ["486", "athlon", "base", "coreduo", "kvm32", "n270", "pentium", "qemu32"]
                    .iter()
                    .any(|old| model.starts_with(old)),
                "{lacking:?}"
            );
            continue;
        }
        for (at, program) in levels.iter().enumerate() {
            let needed = [V2, V3, V4][..=at].join(" ");
            let expected: BTreeSet<&str> = lacking
                .stdout
                .split(' ')
                .filter(|name| needed.split(' ').any(|it| it == *name))
                .collect();
            match expected.is_empty() {
                true => on(model, program).prints("ok"),
                false => on(model, program).refuses(&Vec::from_iter(expected).join(" ")),
            };
        }
        tried += 1;
    }
    assert!(tried > 80, "{tried}");
}
