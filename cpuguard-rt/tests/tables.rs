//! Holds the tables against rustc, and sets and parsers against simple models.

use std::collections::BTreeSet;
use std::process::Command;

use cpuguard_rt::{Arch, FeatureList, Set, Text};

const TARGETS: [(Arch, &str); 4] = [
    (Arch::X86_64, "x86_64-unknown-linux-gnu"),
    (Arch::Aarch64, "aarch64-unknown-linux-gnu"),
    (Arch::Riscv64, "riscv64gc-unknown-linux-gnu"),
    (Arch::Powerpc64, "powerpc64le-unknown-linux-gnu"),
];

fn rustc(target: &str, arguments: &[&str]) -> String {
    let output = Command::new("rustc")
        .args(["--target", target])
        .args(arguments)
        .env("RUSTC_BOOTSTRAP", "1")
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

fn enabled(arch: Arch, target: &str, flag: &str) -> Set {
    let cfg = rustc(target, &["--print=cfg", flag]);
    let names =
        cfg.lines().filter_map(|line| line.strip_prefix("target_feature=\"")?.strip_suffix('"'));
    names.filter_map(|name| arch.table().feature(name.as_bytes())).collect()
}

#[test]
fn every_feature_that_rustc_knows_has_a_row() {
    let not_features = [
        "crt-static",
        "outline-atomics",
        "relax",
        "unaligned-scalar-mem",
        "unaligned-vector-mem",
        "zkne_or_zknd",
    ];
    for (arch, target) in TARGETS {
        let (table, listing) = (arch.table(), rustc(target, &["--print=target-features"]));
        let names: Vec<&str> =
            listing.lines().skip(1).map_while(|line| line.split_whitespace().next()).collect();
        assert!(names.len() > 8, "{listing}");
        let is_known = |name: &str| {
            table.names(table.all()).any(|row| row == name)
                || table.level(name.as_bytes()).is_some()
        };
        let lacking: Vec<_> =
            names.iter().filter(|name| !is_known(name) && !not_features.contains(name)).collect();
        assert!(lacking.is_empty(), "{target}: {lacking:?}");
    }
}

#[test]
fn x86_levels_are_those_of_rustc() {
    let (table, (arch, target)) = (Arch::X86_64.table(), TARGETS[0]);
    for (at, level) in table.level_sets.iter().enumerate() {
        assert_eq!(
            enabled(arch, target, &format!("-Ctarget-cpu={}", table.levels.str(at)))
                - table.invisible,
            *level
        );
    }
}

/// One that rustc does not share would make the guard demand what a build never enabled.
#[test]
fn implications_go_no_further_than_those_of_rustc() {
    for (arch, target) in TARGETS {
        let (table, listing) = (arch.table(), rustc(target, &["--print=target-features"]));
        let listed: Vec<&str> =
            listing.lines().skip(1).map_while(|line| line.split_whitespace().next()).collect();
        let known: Set = listed.iter().filter_map(|name| table.feature(name.as_bytes())).collect();
        for feature in known.each().filter(|feature| table.close(*feature) != *feature) {
            let name = table.names(feature).next().unwrap();
            let pair = if name.starts_with("pac") { ",+paca,+pacg" } else { "" };
            let extra = (table.close(feature) & known)
                - enabled(arch, target, &format!("-Ctarget-feature=+{name}{pair}"));
            assert!(extra.is_empty(), "{name} implies {:?}", Vec::from_iter(table.names(extra)));
        }
    }
}

#[test]
fn rows_are_sorted_and_levels_are_closed() {
    for (arch, _) in TARGETS {
        let table = arch.table();
        assert!(table.names(table.all()).is_sorted(), "{arch:?}");
        assert!(table.level_sets.iter().all(|&level| table.close(level) == level), "{arch:?}");
    }
}

#[test]
fn sets_behave_as_sets() {
    let mut random = fastrand::Rng::with_seed(1);
    let model =
        |set: Set| (0..128).filter(|bit| set.0 >> bit & 1 == 1).collect::<BTreeSet<usize>>();
    for _ in 0..500 {
        let (a, b) =
            (Set(random.u128(..) & random.u128(..)), Set(random.u128(..) >> random.u32(..128)));
        assert_eq!(a.rows().collect::<BTreeSet<_>>(), model(a));
        assert_eq!(
            [a | b, a & b, a - b].map(model),
            [&model(a) | &model(b), &model(a) & &model(b), &model(a) - &model(b)]
        );
        assert_eq!(
            (a.contains(b), a.meets(b)),
            (model(a).is_superset(&model(b)), !model(a).is_disjoint(&model(b)))
        );
    }
}

#[test]
fn any_spelling_of_any_set_parses_back() {
    let mut random = fastrand::Rng::with_seed(2);
    for (arch, _) in TARGETS.into_iter().cycle().take(400) {
        let table = arch.table();
        let set = Set(random.u128(..) & random.u128(..)) & table.all();
        let spell = |name: &str| {
            let name = if random.bool() { name.to_uppercase() } else { name.to_owned() };
            name + random.choice([",", "+", " ", ", ", "\r\n"]).unwrap()
        };
        let text: String = table.names(set).map(spell).collect();
        assert_eq!(
            FeatureList::parse(table, text.as_bytes()),
            Ok(FeatureList { named: set, levels: Set::EMPTY }),
            "{text}"
        );
    }
}

#[test]
fn junk_is_explained_in_printable_text() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let junk: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(200).collect();
        let mut buffer = [0; 256];
        let mut text = Text::new(&mut buffer);
        FeatureList::parse(Arch::X86_64.table(), &junk)
            .unwrap_err()
            .explain(&[Arch::X86_64], &mut text);
        assert!(
            text.length() <= 256 && text.written().iter().all(|byte| (b' '..=b'~').contains(byte))
        );
    }
}

/// oneDNN's `cpu_isa_traits.hpp`, in `mayiuse`.
#[test]
fn the_avx10_2_tiers_need_what_onednn_asks_for() {
    use cpuguard_rt::feature::x86::*;
    use cpuguard_rt::query::tier::Cap;
    let best_without = |lacking: Set| {
        let reached = Cap::NONE.reached(Arch::X86_64, TABLE.all() - lacking, 64);
        reached.iter(Arch::X86_64).last().unwrap().name
    };
    assert_eq!(
        [Set::EMPTY, AMX_TF32, APXF, MOVRS].map(best_without),
        ["avx10_2_amx_2", "avx10_2", "avx512_core_amx_fp16", "avx512_core_amx_fp16"]
    );
    let hidden = Cap::parse(Arch::X86_64, b"avx2").unwrap().hidden(Arch::X86_64);
    assert!(hidden.contains(AVX10_2 | AMX_TF32) && !hidden.meets(APXF | MOVRS));
}
