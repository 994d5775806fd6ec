//! The verdict and its text, for machines as values.

use cpuguard_rt::feature::probe::since;
use cpuguard_rt::feature::{aarch64 as arm, x86};
use cpuguard_rt::machine::{Label, Translator, hwcap};
use cpuguard_rt::requirement::options::Options;
use cpuguard_rt::requirement::record::Record;
use cpuguard_rt::requirement::{BuildFlags, Declaration};
use cpuguard_rt::verdict::{CAPACITY, Message, Overrides, Tone};
use cpuguard_rt::{Arch, FeatureList, Machine, Set, Text, judge};

fn declared(arch: Arch, cpu: &'static str, enabled: &str) -> Declaration {
    let (table, list) = (arch.table(), FeatureList::expect(arch, enabled));
    let (given, enabled) = (table.level_sets[0], list.enabled(table));
    Declaration {
        flags: BuildFlags {
            arch,
            target: "any-unknown-linux-gnu",
            cpu,
            native: false,
            given,
            enabled,
            named: Set::EMPTY,
        },
        compiled: Set::EMPTY,
        script: None,
        package: Some("myapp"),
        binary: None,
        version: Some("1.4.0"),
        is_test: false,
        next_variant: None,
        module: "",
        options: Options::DEFAULT,
    }
}

fn refusal(declaration: Declaration, machine: Machine) -> String {
    let (arch, requirement) = (declaration.flags.arch, declaration.requirement());
    let verdict = judge(arch, &requirement, machine, &Overrides::default());
    let (record, mut buffer) = (declaration.record::<CAPACITY>(&requirement), [0; CAPACITY]);
    let mut text = Text::new(&mut buffer);
    Message {
        arch,
        record: Record(&record),
        requirement: &requirement,
        verdict: &verdict,
        tone: Tone::Refusal,
        can_override: true,
    }
    .write(&mut text);
    assert!(text.length() < CAPACITY - 1024, "a fallback's line must fit too");
    String::from_utf8(text.written().to_vec()).unwrap()
}

fn v3() -> Declaration {
    declared(Arch::X86_64, "x86-64-v3", "x86-64-v3")
}

fn nehalem() -> Machine {
    Machine { brand: Label::new(b"  Intel Core i7 9xx"), ..Machine::with(Arch::X86_64, x86::V2) }
}

#[test]
fn the_whole_text_is_as_the_readme_shows() {
    let guest = Machine { hypervisor: Some(Label::new(b"KVMKVMKVM")), ..nehalem() };
    let text = refusal(v3(), guest);
    assert!(
        include_str!("../../README.md")
            .replace('\r', "")
            .contains(&format!("```text\n{text}\n```")),
        "{text}"
    );
    let helped =
        refusal(Declaration { options: Options::DEFAULT.help("Download it."), ..v3() }, guest);
    assert_eq!(helped, text.replace("\nOr rebuild", "\nDownload it.\nOr rebuild"));
}

#[test]
fn advice_is_the_first_cause_that_applies() {
    let guest = Machine { hypervisor: Some(Label::EMPTY), ..nehalem() };
    let disabled = Machine { disabled: x86::AVX, ..guest };
    assert!(refusal(v3(), nehalem()).contains("This CPU lacks"));
    assert!(refusal(v3(), disabled).contains("operating system has turned them off"));
    let rosetta = refusal(v3(), Machine { translator: Some(Translator::Rosetta), ..disabled });
    assert!(
        ["Rosetta", "arm64 build", "ROSETTA_ADVERTISE_AVX=1"]
            .iter()
            .all(|part| rosetta.contains(part))
    );
}

#[test]
fn a_raspberry_pi_4_is_told_which_flag_drops_the_crypto() {
    let pi = hwcap::features(Arch::Aarch64, [Some(0x887), Some(0), None, None], since(6, 1));
    let text = refusal(declared(Arch::Aarch64, "cortex-a72", "aes crc sha2 pmuv3"), pi);
    assert!(
        text.contains("missing:   aes sha2\n")
            && text.contains("with -Ctarget-feature=-aes,-sha2."),
        "{text}"
    );
}

#[test]
fn sve2_without_sve_is_refused() {
    let m4_guest = hwcap::features(
        Arch::Aarch64,
        [Some(!(1 << 22)), Some(u64::MAX), None, None],
        since(6, 10),
    );
    assert!(m4_guest.present.meets(arm::SME));
    assert!(
        refusal(declared(Arch::Aarch64, "", "sve2"), m4_guest).contains("missing:   sve sve2\n")
    );
}

#[test]
fn neither_unknown_nor_guaranteed_features_refuse() {
    let requirement = v3().requirement();
    for machine in [Machine::UNKNOWN, Machine::with(Arch::X86_64, x86::V3 - x86::V1)] {
        assert_eq!(
            judge(Arch::X86_64, &requirement, machine, &Overrides::default()).missing,
            Set::EMPTY
        );
    }
}

#[test]
fn the_longest_refusal_fits() {
    for arch in Arch::KNOWN {
        let mut declaration = declared(arch, "", "");
        (declaration.flags.enabled, declaration.flags.named) =
            (arch.table().all(), arch.table().all());
        declaration.options.help = "x".repeat(4096).leak();
        assert!(
            refusal(declaration, Machine::with(arch, Set::EMPTY)).ends_with("CPUGUARD_IGNORE=all")
        );
    }
}

#[test]
fn what_the_machine_cannot_tell_is_unknown() {
    let machine = Machine { present: x86::V2, absent: x86::AVX2, ..Machine::UNKNOWN };
    let verdict = judge(Arch::X86_64, &v3().requirement(), machine, &Overrides::default());
    assert_eq!((verdict.missing, verdict.unknown), (x86::AVX2, x86::V3 - x86::V2 - x86::AVX2));
}
