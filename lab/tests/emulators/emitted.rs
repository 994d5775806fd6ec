//! For every CPU name, what rustc really emits is within what the guard requires.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::process::Command;

use cpuguard_build::internal::{Compiler, Probed};
use cpuguard_lab::tools::{AARCH64, lab, llvm};
use cpuguard_lab::{Project, Run};
use cpuguard_rt::feature::{aarch64, x86};
use cpuguard_rt::{Arch, Set};
use object::{Object, ObjectSection, SectionKind};

/// Code for which compilers like to choose newer instructions.
const SAMPLE: &str = r#"#![no_std]
    use core::sync::atomic::{Ordering::*, *};
    macro_rules! each { ($($name:ident($a:ident: $left:ty, $b:ident: $right:ty) -> $to:ty = $value:expr;)*) => {$(
        #[no_mangle] pub fn $name(to: &mut [$to; 64], left: &[$left; 64], right: &[$right; 64]) {
            for at in 0..64 { let ($a, $b) = (left[at], right[at]); to[at] = $value }
        }
    )*} }
    each! {
        bits(a: u64, b: u32) -> u32 = a.count_ones() + a.leading_zeros() + a.trailing_zeros() + b.reverse_bits();
        bytes(a: u8, b: u8) -> u8 = a.count_ones() as u8 ^ (b >> 3) ^ a.reverse_bits();
        mixed(a: u64, b: u64) -> u64 = (a ^ b).rotate_left(7) ^ (a & !b) ^ (a << (b & 63)) ^ a.swap_bytes();
        wide(a: u64, b: u64) -> u64 = ((a as u128 * b as u128) >> 52) as u64 + (a & a.wrapping_sub(1));
        least(a: i64, b: i64) -> i64 = a.min(b).wrapping_abs();
        rounded(a: f32, b: f64) -> f64 = (a as i32 as f32) as f64 * b + (b as u64) as f64;
        largest(a: f32, b: f32) -> f32 = a.abs().max(b.abs());
        complex(a: [f32; 2], b: [f32; 2]) -> [f32; 2] = [a[0] - b[1], a[1] + b[0]];
    }
    #[no_mangle] pub fn dot(a: &[u8], b: &[i8]) -> i32 { a.iter().zip(b).map(|(&a, &b)| a as i32 * b as i32).sum() }
    #[no_mangle] pub fn words(a: &[i16], b: &[i16]) -> i32 { a.iter().zip(b).map(|(&a, &b)| a as i32 * b as i32).sum() }
    #[no_mangle] pub fn copy(to: &mut [u8], from: &[u8]) { to.copy_from_slice(from) }
    #[no_mangle] pub fn atomics(a: &[AtomicU64; 4], b: &AtomicU8) -> u64 {
        b.fetch_or(1, AcqRel);
        a[1].store(a[2].load(Acquire), Release);
        a[0].fetch_max(3, SeqCst) + a[3].compare_exchange(1, 2, AcqRel, Acquire).unwrap_or(0)
    }
    #[no_mangle] pub fn crowded(a: &mut [u64; 24], rounds: usize) {
        let mut r = *a;
        for _ in 0..rounds { for i in 0..24 { r[i] = r[i].wrapping_mul(r[(i + 7) % 24]).rotate_left(5) ^ r[(i + 1) % 24] } }
        *a = r
    }"#;

/// Gives `beyond` the sample's object for each CPU, and all that a machine that passes has.
fn each_cpu(target: &str, beyond: impl Fn(&Path, &Probed, Set) -> BTreeSet<String>) {
    let project = Project::new(&format!("emitted-{target}")).file("sample.rs", SAMPLE);
    let compiler = Compiler { command: vec![lab("rust/bin/rustc").into()], target: target.into() };
    let listing = compiler.print("target-cpus", &[]).unwrap();
    let (mut seen, mut excess) = (HashSet::new(), Vec::new());
    for cpu in listing.lines().skip(1).filter_map(|line| line.split_whitespace().next()) {
        let flag = format!("-Ctarget-cpu={cpu}");
        // It lists 32-bit CPUs too, and many names for one CPU.
        let probed = compiler.probe(std::slice::from_ref(&flag));
        let Some(probed) =
            probed.ok().filter(|it| it.enabled.contains(it.given) && seen.insert(it.enabled))
        else {
            continue;
        };
        let object = project.folder.join("sample.o");
        let mut rustc = Command::new(&compiler.command[0]);
        rustc.args([
            "--crate-type=lib",
            "-Copt-level=3",
            "--emit=obj",
            "--edition=2021",
            "--target",
            target,
            &flag,
        ]);
        let built = rustc.arg(project.folder.join("sample.rs")).arg("-o").arg(&object).run();
        if !built.stderr.contains("64-bit code requested") {
            built.succeeds();
            let found = beyond(&object, &probed, probed.given | probed.required());
            excess.extend((!found.is_empty()).then(|| format!("{cpu}: {found:?}")));
        }
    }
    assert!(excess.is_empty() && seen.len() > 25, "{} CPUs: {excess:#?}", seen.len());
}

#[test]
fn on_x86_64() {
    let always = ["INTEL", "X64", "CMOV", "MULTIBYTENOP"];
    each_cpu("x86_64-unknown-linux-gnu", |object, _, allowed| {
        let bytes = std::fs::read(object).unwrap();
        let listing = llvm("objdump").arg("-d").arg(object).run().stdout;
        let (file, mut found) = (object::File::parse(&*bytes).unwrap(), BTreeSet::new());
        // The decoder knows neither APX nor AVX10.2.
        if listing.contains("%r16") || allowed.meets(x86::AVX10_2) {
            return BTreeSet::from_iter((!allowed.meets(x86::APXF)).then(|| "APX".to_owned()));
        }
        // Nor Zen 6's `vbitrevb`, which rustc has no name for. No older CPU has both of these.
        if listing.contains("vbitrevb") {
            let is_zen_6 = allowed.contains(x86::SSE4A | x86::AVX512FP16);
            return BTreeSet::from_iter((!is_zen_6).then(|| "AVX512_BMM".to_owned()));
        }
        for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
            for instruction in iced_x86::Decoder::new(64, section.data().unwrap(), 0) {
                assert!(!instruction.is_invalid(), "{listing}");
                // Older CPUs run it as BSF.
                let is_tzcnt = instruction.mnemonic() == iced_x86::Mnemonic::Tzcnt;
                let names = instruction.cpuid_features().iter().map(|name| format!("{name:?}"));
                found.extend(names.filter(|name| {
                    let row = x86::TABLE.feature(name.as_bytes());
                    let is_basic = always.iter().any(|start| name.starts_with(start));
                    !is_tzcnt && !is_basic && !row.is_some_and(|row| allowed.contains(row))
                }));
            }
        }
        found
    });
}

#[test]
fn on_aarch64() {
    let in_llvm = |name| match name {
        "fcma" => "complxnum",
        "fhm" => "fp16fml",
        "fp16" => "fullfp16",
        "frintts" => "fptoint",
        "rcpc2" => "rcpc-immo",
        same => same,
    };
    each_cpu(AARCH64, |object, probed, allowed| {
        // SME2 adds a few instructions to SVE2. They work where Linux hides SME, as it often does,
        // so a machine that does not report it cannot be refused.
        let allowed = allowed | (probed.enabled & aarch64::SME2).when(allowed.meets(aarch64::SVE2));
        let features = Vec::from_iter(Arch::Aarch64.table().names(allowed).map(in_llvm));
        let mut objdump = llvm("objdump");
        objdump.args(["-d", "--mcpu=generic", &format!("--mattr=+{}", features.join(",+"))]);
        let listing = objdump.arg(object).run();
        let lines = listing.succeeds().says("ret").stdout.lines();
        lines.filter(|line| line.contains("<unknown>")).map(str::to_owned).collect()
    });
}
