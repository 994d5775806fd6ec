//! CPUID dumps against what other decoders, and Linux, made of them.

use cpuguard_rt::feature::x86;
use cpuguard_rt::{Arch, Set};

use crate::{dump, features, list, rows, text};

const X86: Arch = Arch::X86_64;

#[test]
fn every_dump_decodes_to_its_expected_features() {
    let (expected, debian) = (rows("x86/expected.tsv"), rows("x86/debian-cpuid.tsv"));
    assert_eq!(expected.len(), 267);
    let debian_knows: Set = debian.iter().map(|row| features(X86, &row["bits_set"])).collect();
    let flags_of = |source: &str| -> Set {
        expected
            .iter()
            .filter(|row| row["flags_by"] == source)
            .map(|row| features(X86, &row["flags"]))
            .collect()
    };
    let mut differences = Vec::new();
    for row in &expected {
        let (arch, machine) = dump(row).machine().unwrap();
        // The other decoders list raw bits. Ours also asks whether the OS has enabled them.
        let (set, clear) = (machine.present | machine.disabled, machine.absent - machine.disabled);
        // Key Locker is unusable while AESKLE is clear, as it is in every dump.
        let explained = x86::KL
            | x86::WIDEKL
            // This 32-bit CPU leaves junk in ECX.
            | (x86::FMA | x86::TBM).when(row["notes"].contains("garbage"));
        let mut compare = |source: &str, theirs: Set, known: Set| {
            let wrong = ((set - theirs) | (clear & theirs)) & (known - explained);
            differences.extend(
                (!wrong.is_empty())
                    .then(|| format!("{}: {source}: {}", row["slug"], list(X86, wrong))),
            );
        };
        // Debian's decoder skips these two bits on VIA and Zhaoxin.
        let skipped = (x86::LAHFSAHF | x86::LZCNT | x86::PRFCHW).when(
            !["GenuineIntel", "AuthenticAMD", "HygonGenuine"].contains(&row["vendor"].as_str()),
        );
        let second = debian.iter().find(|other| other["slug"] == row["slug"]).unwrap();
        compare("debian", features(X86, &second["bits_set"]), debian_knows - skipped);
        if !row["flags_by"].is_empty() {
            // libcpuid decodes PREFETCHW on AMD alone.
            let skipped =
                x86::PRFCHW.when(row["flags_by"] == "libcpuid" && row["vendor"] != "AuthenticAMD");
            compare(
                &row["flags_by"],
                features(X86, &row["flags"]),
                flags_of(&row["flags_by"]) - skipped,
            );
        }
        let table = X86.table();
        let level = table
            .level_of(set)
            .filter(|_| arch == X86)
            .map_or("none", |level| table.levels.str(level));
        if !row["level"].is_empty() && row["level"].trim_end_matches("-v1") != level {
            differences.push(format!("{}: level {level}", row["slug"]));
        }
        let brand = String::from_utf8_lossy(machine.brand.bytes());
        assert_eq!(Vec::from_iter(brand.split_whitespace()).join(" "), row["brand"]);
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn a_machines_cpuinfo_agrees_with_its_dump() {
    let both: Vec<_> =
        rows("x86/expected.tsv").into_iter().filter(|row| row["flags_by"] == "linux").collect();
    assert_eq!(both.len(), 9);
    for row in both {
        let (from_dump, from_text) =
            (dump(&row).machine().unwrap().1, text(&format!("cpuinfo/{}", row["slug"])).1);
        assert_eq!(
            list(
                X86,
                (from_dump.present & from_text.absent) | (from_dump.absent & from_text.present)
            ),
            "",
            "{}",
            row["slug"]
        );
    }
}
