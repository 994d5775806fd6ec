//! Lists of feature names, as Linux and macOS on Intel print them.

use std::collections::HashSet;

use anyhow::{Result, bail};
use cpuguard_rt::feature::probe::since;
use cpuguard_rt::feature::{aarch64, riscv, x86};
use cpuguard_rt::machine::Label;
use cpuguard_rt::machine::hwcap;
use cpuguard_rt::{Arch, Machine, Set};

use super::fields::Field;

/// Words of Linux's list for Arm that are no feature of the table, but hold the name of one.
const OTHER_HWCAPS: [&str; 4] = ["svei8mm", "svebf16", "ebf16", "sveebf16"];

/// `is_cut` says that the text stops in the middle of a line.
pub fn machine(fields: &[Field], is_cut: bool) -> Result<(Arch, Machine)> {
    let values = || fields.iter().map(|field| field.lines[0]);
    if let Some(isa) = fields.iter().find(|field| field.lines[0].starts_with("rv64")) {
        return Ok((Arch::Riscv64, risc_v(&isa.lines.concat())));
    } else if let Some(machine) = values().find_map(power) {
        return Ok((Arch::Powerpc64, machine));
    }
    let words = flag_words(fields, is_cut);
    let count = |arch| features_named(arch, &words).rows().count();
    if (words.contains("vfp") || words.contains("edsp")) && !words.contains("asimd") {
        bail!("it describes a 32-bit Arm system, which cpuguard does not check");
    } else if count(Arch::Aarch64) > count(Arch::X86_64) {
        return Ok((Arch::Aarch64, arm(&words)));
    } else if count(Arch::X86_64) > 0 {
        // Linux lists `lm` on every 64-bit CPU.
        let is_32_bit = fields.iter().any(|field| field.label == "cpuid level")
            && !words.contains("lm")
            && !is_cut;
        return Ok((if is_32_bit { Arch::X86 } else { Arch::X86_64 }, intel(&words, fields)));
    }
    bail!(
        "it holds no CPU flags; give the output of `lscpu`, `cat /proc/cpuinfo`, `sysctl -a` or `cpuid -r`"
    )
}

fn is_known(word: &str) -> bool {
    [Arch::X86_64, Arch::Aarch64].iter().any(|arch| arch.table().feature(word.as_bytes()).is_some())
}

fn features_named(arch: Arch, words: &HashSet<String>) -> Set {
    words.iter().filter_map(|word| arch.table().feature(word.as_bytes())).collect()
}

/// The words of the flag list. Where each CPU has its own, those that all share.
fn flag_words(fields: &[Field], is_cut: bool) -> HashSet<String> {
    let macos = fields.iter().filter(|field| {
        field.label.starts_with("machdep.cpu.") && field.label.ends_with("features")
    });
    let macos: HashSet<String> = macos.flat_map(words).collect();
    if !macos.is_empty() {
        return macos;
    }
    // The label may be in any language, so the list is the field with the most names in it.
    let mut seen = HashSet::new();
    let distinct = fields.iter().filter(|field| seen.insert((field.label, &field.lines)));
    let lists: Vec<_> = distinct.map(|field| (field.label, words(field))).collect();
    let known = |words: &HashSet<String>| words.iter().filter(|word| is_known(word)).count();
    let Some((label, longest)) = lists.iter().max_by_key(|(_, words)| known(words)) else {
        return HashSet::new();
    };
    // One name in a sentence, such as "AVX disabled", is no list.
    if known(longest) < 2 && longest.len() > 1 {
        return HashSet::new();
    }
    // A paste may stop in the middle of the last CPU's list.
    let is_whole =
        |words: &HashSet<String>| !is_cut || !std::ptr::eq(words, &lists[lists.len() - 1].1);
    let others = lists
        .iter()
        .filter(|(other, words)| other == label && !label.is_empty() && is_whole(words));
    others.fold(longest.clone(), |shared, (_, words)| &shared & words)
}

/// `lscpu` and terminals break lines in the middle of words.
fn words(field: &Field) -> HashSet<String> {
    let mut words: Vec<String> = Vec::new();
    for line in &field.lines {
        let is_in_name = |letter: char| letter.is_alphanumeric() || "_.-".contains(letter);
        let mut next = line
            .split(|letter| !is_in_name(letter))
            .filter(|word| !word.is_empty())
            .map(str::to_lowercase)
            .peekable();
        if let Some(last) = words.last_mut() {
            let completes = |first: &String| {
                let whole = format!("{last}{first}");
                is_known(&whole) || whole == "hypervisor" || OTHER_HWCAPS.contains(&whole.as_str())
            };
            *last += &next.next_if(completes).unwrap_or_default();
        }
        words.extend(next);
    }
    words.into_iter().collect()
}

fn intel(words: &HashSet<String>, fields: &[Field]) -> Machine {
    let table = Arch::X86_64.table();
    let mut machine = Machine { present: features_named(Arch::X86_64, words), ..Machine::UNKNOWN };
    let has_label = |wanted: &str| fields.iter().any(|field| field.label == wanted);
    // Each of macOS's three lists holds some features, and none holds the XSAVE extensions.
    let unlisted = match has_label("machdep.cpu.features") {
        true => {
            let basic = table
                .all()
                .each()
                .filter(|feature| feature.rows().all(|row| table.probes[row].word < 4));
            let extended = x86::LAHFSAHF | x86::LZCNT;
            let structured = x86::AVX2
                | x86::BMI1
                | x86::BMI2
                | x86::ADX
                | x86::AVX512F
                | x86::SHA
                | x86::RDSEED;
            table.all()
                - basic.collect()
                - extended.when(has_label("machdep.cpu.extfeatures"))
                - structured.when(has_label("machdep.cpu.leaf7_features"))
        }
        false => x86::UNLISTED,
    };
    machine.absent = table.dependants(table.all() - unlisted - machine.present) - machine.present;
    machine.hypervisor =
        (words.contains("hypervisor") || words.contains("vmm")).then_some(Label::EMPTY);
    machine
}

fn arm(words: &HashSet<String>) -> Machine {
    let table = Arch::Aarch64.table();
    // Where Linux has two words for a feature it takes both. A list in rustc's names has one.
    let is_from_linux = words.contains("asimd");
    let partial = (aarch64::LINUX_NAMES.iter())
        .filter(|(_, names)| is_from_linux && !names.iter().all(|name| words.contains(*name)));
    let partial: Set = partial.map(|(feature, _)| *feature).collect();
    let mut hwcaps = [0; 2];
    for row in (features_named(Arch::Aarch64, words) - partial).rows() {
        if let Some(word) = hwcaps.get_mut(usize::from(table.probes[row].word)) {
            *word |= table.probes[row].mask();
        }
    }
    let decode = |kernel| {
        hwcap::features(Arch::Aarch64, [Some(hwcaps[0]), Some(hwcaps[1]), None, None], kernel)
    };
    decode(oldest_kernel(Arch::Aarch64, decode(0).present).max(since(4, 4)))
}

/// The text does not name its kernel, which is at least as new as the features that it lists.
fn oldest_kernel(arch: Arch, present: Set) -> u8 {
    present.rows().map(|row| arch.table().probes[row].gate).max().unwrap_or(0)
}

/// `rv64imafdcv_zba_zbb`
fn risc_v(isa: &str) -> Machine {
    let table = Arch::Riscv64.table();
    let (letters, extensions) = isa[4..].split_once('_').unwrap_or((&isa[4..], ""));
    let letters = letters.replace('g', "imafd");
    let names = letters.as_bytes().chunks(1).chain(extensions.split('_').map(str::as_bytes));
    let listed: Set = names.filter_map(|name| table.feature(name)).collect();
    let mut words = [0; 3];
    for probe in listed.rows().map(|row| table.probes[row]) {
        if let Some(word) = words.get_mut(usize::from(probe.word)) {
            *word |= probe.mask();
        }
    }
    words[0] |= if listed.meets(riscv::V) { hwcap::VECTORS_ENABLED } else { 0 };
    let kernel = oldest_kernel(Arch::Riscv64, listed);
    let mut machine =
        hwcap::features(Arch::Riscv64, [Some(words[0]), None, Some(words[2]), None], kernel);
    machine.present |= riscv::ZIFENCEI;
    machine
}

/// `POWER9 (raw), altivec supported`
fn power(value: &str) -> Option<Machine> {
    let digits: String = value
        .strip_prefix("POWER")
        .or(value.strip_prefix("Power"))?
        .chars()
        .take_while(char::is_ascii_digit)
        .collect();
    let level = format!("pwr{}", digits.parse::<u32>().ok()?.min(10));
    Some(Machine::with(
        Arch::Powerpc64,
        Arch::Powerpc64.table().level(level.as_bytes()).unwrap_or_default(),
    ))
}
