//! The verdict and its text, for machines as values.

use cpuguard_rt::detect::hwcap;
use cpuguard_rt::machine::{Label, Translator};
use cpuguard_rt::message::{CAPACITY, Message, Tone};
use cpuguard_rt::options::Options;
use cpuguard_rt::record::Record;
use cpuguard_rt::table::{aarch64 as arm, x86};
use cpuguard_rt::verdict::Overrides;
use cpuguard_rt::{Arch, Build, Machine, Set, Site, Spec, Text, judge};

fn site(arch: Arch, cpu: &'static str, enabled: &str) -> Site {
    let (table, spec) = (arch.table(), Spec::expect(arch, enabled));
    let (given, enabled) = (table.level_sets[0], spec.enabled(table));
    Site {
        build: Build {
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
        options: Options::DEFAULT,
    }
}

fn refusal(site: Site, machine: Machine) -> String {
    let (arch, requirement) = (site.build.arch, site.resolve());
    let verdict = judge(arch, &requirement.needs, machine, &Overrides::default());
    let (record, mut buffer) = (requirement.record::<CAPACITY>(), [0; CAPACITY]);
    let mut text = Text::new(&mut buffer);
    Message {
        arch,
        record: Record(&record),
        needs: &requirement.needs,
        verdict: &verdict,
        tone: Tone::Refusal,
    }
    .write(&mut text);
    assert!(text.length() < CAPACITY - 1024, "a fallback's line must fit too");
    String::from_utf8(text.written().to_vec()).unwrap()
}

fn v3() -> Site {
    site(Arch::X86_64, "x86-64-v3", "x86-64-v3")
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
    let helped = refusal(Site { options: Options::DEFAULT.help("Download it."), ..v3() }, guest);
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
    let pi = hwcap::features(Arch::Aarch64, [Some(0x887), Some(0), None, None], hwcap::since(6, 1));
    let text = refusal(site(Arch::Aarch64, "cortex-a72", "aes crc sha2 pmuv3"), pi);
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
        hwcap::since(6, 10),
    );
    assert!(m4_guest.present.meets(arm::SME));
    assert!(refusal(site(Arch::Aarch64, "", "sve2"), m4_guest).contains("missing:   sve sve2\n"));
}

#[test]
fn neither_unknown_nor_guaranteed_features_refuse() {
    let needs = v3().resolve().needs;
    for machine in [Machine::UNKNOWN, Machine::with(Arch::X86_64, x86::V3 - x86::V1)] {
        assert_eq!(judge(Arch::X86_64, &needs, machine, &Overrides::default()).missing, Set::EMPTY);
    }
}

#[test]
fn the_longest_refusal_fits() {
    for arch in Arch::KNOWN {
        let mut site = site(arch, "", "");
        (site.build.enabled, site.build.named) = (arch.table().all(), arch.table().all());
        site.options.help = "x".repeat(4096).leak();
        assert!(refusal(site, Machine::with(arch, Set::EMPTY)).ends_with("CPUGUARD_IGNORE=all"));
    }
}
