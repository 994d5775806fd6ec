//! Other architectures, C libraries and systems.

use std::path::{Path, PathBuf};

use cpuguard_lab::tools::{AARCH64, MINGW, llvm, on, qemu};
use cpuguard_lab::{HELLO, Project, Run, V3};

use crate::builds::guards_v3;
use crate::recorded;

#[test]
fn arm_cores_on_each_other() {
    let cores = ["cortex-a72", "neoverse-n1", "neoverse-v1", "neoverse-n2"];
    let programs = cores.map(|core| Project::new(core).target(AARCH64).cpu(core).build());
    for (built, program) in programs.iter().enumerate() {
        for (model, name) in cores.iter().enumerate() {
            let outcome = qemu("aarch64", name, program).run();
            // QEMU's neoverse-v1 lacks BF16, which such a build does not use.
            if built <= model {
                outcome.prints("ok")
            } else {
                outcome.exits(78)
            };
        }
    }
    qemu("aarch64", "cortex-a72", &programs[1])
        .run()
        .refuses("dotprod fp16 lse rcpc rdm")
        .says("-Ctarget-cpu=generic");
    let twin = Project::new("arm-twin").target(AARCH64).cpu("neoverse-n1").main(ATOMIC).build();
    qemu("aarch64", "cortex-a72", twin).run().faults();
}

const ATOMIC: &str = "fn main() { std::hint::black_box(std::sync::Arc::clone(std::hint::black_box(&std::sync::Arc::new(1)))); }";

#[test]
fn arm_features_and_levels() {
    let project = Project::new("arm").target(AARCH64);
    qemu("aarch64", "a64fx", project.clone().flags("-Ctarget-feature=+sve2").build())
        .run()
        .refuses("sve2");
    let armv9 = project.clone().flags("-Ctarget-feature=+v9a").build();
    qemu("aarch64", "neoverse-n2", &armv9).run().prints("ok");
    qemu("aarch64", "neoverse-v1", &armv9)
        .run()
        .exits(78)
        .says("built for: armv9-a\n")
        .says("sve2");
    let program = project.options(r#"require(aarch64 = "ARMv8.2-A+dotprod")"#).build();
    qemu("aarch64", "neoverse-n1", &program).run().prints("ok");
    qemu("aarch64", "neoverse-n1", &program)
        .env("CPUGUARD_SIMULATE", "armv8.1-a")
        .run()
        .refuses("dotprod");
}

#[test]
fn musl() {
    let project = Project::new("musl").target("x86_64-unknown-linux-musl").cpu("x86-64-v3");
    guards_v3(&project);
    qemu("x86_64", "Haswell", project.build())
        .env("CPUGUARD_SIMULATE", "x86-64-v2")
        .run()
        .refuses(V3);
    on("Nehalem", project.unguarded().build()).faults();
}

#[test]
fn i686_power_and_riscv() {
    for (target, flags, old, new, missing) in [
        ("i686-unknown-linux-gnu", "-Ctarget-cpu=x86-64-v3", "Nehalem", "Haswell", V3),
        (
            "powerpc64le-unknown-linux-gnu",
            "-Ctarget-cpu=pwr9",
            "power8",
            "power9",
            "power9-altivec power9-vector",
        ),
        (
            "riscv64gc-unknown-linux-gnu",
            "-Ctarget-feature=+v",
            "rv64",
            "rv64,v=true,vext_spec=v1.0",
            "v zve32f",
        ),
    ] {
        let (project, arch) = (
            Project::new("foreign").target(target),
            target.split('-').next().unwrap().trim_end_matches("gc"),
        );
        qemu(arch, old, project.build()).run().prints("ok");
        for lto in ["off", "fat"] {
            let program =
                project.clone().flags(flags).env("CARGO_PROFILE_RELEASE_LTO", lto).build();
            assert!(qemu(arch, old, &program).run().missing().starts_with(missing));
            qemu(arch, new, &program).run().prints("ok");
            assert_eq!(recorded(&program, "target"), [target]);
        }
    }
}

#[test]
fn mach_o_files_have_the_hook_and_the_record() {
    for (target, cpu, required) in [
        ("x86_64-apple-darwin", "x86-64-v3", "avx avx2"),
        ("aarch64-apple-darwin", "apple-m2", "i8mm"),
    ] {
        let project =
            Project::new("macos").target(target).cpu(cpu).env("CARGO_PROFILE_RELEASE_LTO", "fat");
        let program = project.build();
        let sections = llvm("objdump").arg("--section-headers").arg(&program).run();
        assert!(
            sections.stdout.contains("__mod_init_func")
                || sections.stdout.contains("__init_offsets"),
            "{sections:?}"
        );
        llvm("nm").arg(&program).run().says("cpuguard_start").says("_start\n");
        llvm("strip").arg(&program).run().succeeds();
        assert!(recorded(&program, "requires")[0].starts_with(required));
    }
    let default = Project::new("macos").target("aarch64-apple-darwin").build();
    assert_eq!(recorded(&default, "requires"), [""]);
}

/// Compiles a guarded program without linking it. Returns its object and the portable core's.
fn objects(name: &str, target: &str, flags: &str) -> [PathBuf; 2] {
    let project = Project::new(name).target(target).flags(flags).env("RUSTC_BOOTSTRAP", "1");
    let newer = r#"#[cfg(target_feature = "i8mm")] #[used] static NEWER: fn() = || unsafe { std::arch::asm!("smmla v0.4s, v1.16b, v2.16b", out("v0") _) };"#;
    let project = project.main(&format!("{newer} #[cpuguard::main] {HELLO}"));
    let own = project.folder.join("own.o");
    let emit = format!(
        "rustc --message-format=json -- -Ccodegen-units=1 -Clinker=true --emit=obj={}",
        own.display()
    );
    let outcome = project.cargo(&emit);
    let messages = outcome
        .succeeds()
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut cores = messages.filter_map(|message| {
        Some(Path::new(message["out_dir"].as_str()?).join("cpuguard_core.o"))
    });
    [own, cores.find(|core| core.exists()).expect("the core was built")]
}

#[test]
fn msvc_objects_have_the_first_tls_callback() {
    let [own, _] = objects("msvc", "x86_64-pc-windows-msvc", "-Ctarget-cpu=x86-64-v3");
    llvm("objdump").arg("-hr").arg(&own).run().says(".CRT$XLAA").says("_tls_used").says(".cpugrd");
}

/// The core is self-contained, so a disassembler that knows only the default CPU must read all of it.
#[test]
fn the_core_is_portable_on_every_platform() {
    let x86 = "-Ctarget-cpu=x86-64-v4";
    let arm = "-Ctarget-cpu=neoverse-v2";
    for (target, flags, default_cpu) in [
        ("x86_64-unknown-linux-musl", x86, ""),
        ("i686-unknown-linux-gnu", x86, ""),
        (MINGW, x86, ""),
        ("x86_64-pc-windows-msvc", x86, ""),
        ("x86_64-apple-darwin", x86, "--macho"),
        (AARCH64, arm, "--mcpu=generic"),
        ("aarch64-linux-android", arm, "--mcpu=generic"),
        ("aarch64-apple-darwin", "-Ctarget-cpu=apple-m4", "--mcpu=apple-m1"),
        ("powerpc64le-unknown-linux-gnu", "-Ctarget-cpu=pwr10", "--mcpu=pwr8"),
        ("riscv64gc-unknown-linux-gnu", "-Ctarget-feature=+v,+zbb,+zba", "--mcpu=generic-rv64"),
    ] {
        let [own, core] = objects("portable-core", target, flags);
        let listing = llvm("objdump")
            .args(["-d", "--no-show-raw-insn"])
            .args(default_cpu.split_terminator(' '))
            .arg(&core)
            .run();
        let lines = Vec::from_iter(listing.succeeds().omits("panic").stdout.lines());
        // On POWER a word of zeros follows each tail call.
        assert_eq!(
            lines
                .windows(2)
                .find(|pair| pair[1].contains("<unknown>") && !pair[0].contains("\tb 0x")),
            None,
            "{target}"
        );
        let mnemonics: Vec<&str> =
            listing.stdout.lines().filter_map(|line| line.split('\t').nth(1)).collect();
        assert!(mnemonics.len() > 500, "{target}");
        // The disassembler for x86 knows every instruction, and that for POWER too.
        let newer: &[&str] = match target.split('-').next().unwrap() {
            "x86_64" | "i686" => &[
                "v", "k", "lzcnt", "popcnt", "andnl", "andnq", "shlx", "shrx", "sarx", "rorx",
                "bzhi", "bls", "mulx", "movbe",
            ],
            "powerpc64le" => &[
                "lxv ", "stxv ", "pla", "pld", "paddi", "setb", "cnttz", "maddld", "mod",
                "extswsli", "mtvsrdd", "mfvsrld",
            ],
            // Apple's default, the M1, has the newer atomics.
            "aarch64" if target.contains("apple") => {
                &["bfmmla", "bfdot", "bfcvt", "smmla", "ummla", "usdot", "smstart", "wfet", "ptrue"]
            }
            "aarch64" => &["cas", "ldadd", "swp", "ldapr", "ptrue", "whilelo"],
            _ => &["vset", "sh1add", "ctz"],
        };
        let is_newer =
            |mnemonic: &&&str| newer.iter().any(|start| format!("{mnemonic} ").starts_with(start));
        assert_eq!(mnemonics.iter().find(is_newer), None, "{target}");

        // The disassembler does reject what is newer: the user's own code is built for that CPU.
        if target.starts_with("aarch64") {
            llvm("objdump").args(["-d", default_cpu]).arg(&own).run().says("<unknown>");
        }

        // It calls the system alone, and no code that the user's flags could reach.
        for symbol in llvm("nm").args(["-u", "-j"]).arg(&core).run().stdout.lines() {
            assert!(
                !symbol.contains("_ZN") && !symbol.contains("_RN") && !symbol.ends_with("ti3"),
                "{target}: {symbol}"
            );
        }
        let stub = llvm("objdump").args(["-d", "--no-show-raw-insn"]).arg(&own).run().stdout;
        let stub = stub.split("\n\n").find(|function| {
            function.lines().next().is_some_and(|name| {
                ["cpuguard_start", "<ltmp0>"].iter().any(|stub| name.contains(stub))
                    && name.ends_with(">:")
            })
        });
        assert!(
            target.starts_with("powerpc") || stub.is_some_and(|stub| stub.lines().count() < 16),
            "{target}: {stub:?}"
        );
    }
}

#[test]
fn branch_protection_markings_survive() {
    for (target, flag, marking) in [
        (
            AARCH64,
            "-Zbranch-protection=bti,pac-ret -Cunsafe-allow-abi-mismatch=branch-protection",
            "BTI, PAC",
        ),
        ("x86_64-unknown-linux-gnu", "-Zcf-protection=full", "IBT, SHSTK"),
    ] {
        for object in objects("protected", target, flag) {
            llvm("readobj")
                .args(["--elf-output-style=GNU", "--notes"])
                .arg(object)
                .run()
                .says(marking);
        }
    }
}
