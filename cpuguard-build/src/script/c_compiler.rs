//! Asks the C compiler which features its flags enable.

use std::fs;

use cpuguard_rt::feature::x86;
use cpuguard_rt::{Arch, Set};

use super::origin::Demand;
use crate::cargo;
use crate::rustc::Probed;

/// What the environment's C and C++ flags require beyond the target. Without CPU flags there,
/// no compiler is run.
pub fn from_environment(probed: &Probed) -> Vec<Demand> {
    let mut demands = Vec::new();
    for (is_cpp, variables) in [(false, ["CC", "CFLAGS"]), (true, ["CXX", "CXXFLAGS"])] {
        let (names, flags): (Vec<_>, Vec<_>) =
            variables.into_iter().flat_map(variants).filter_map(cpu_flags).unzip();
        if names.is_empty() {
            continue;
        }
        // A compiler that is missing, or rejects the flags, builds nothing with them either.
        let features = probed
            .arch
            .beyond(probed.given, features(probed.arch, is_cpp, &[]).unwrap_or_default());
        if !features.is_empty() {
            demands.push(Demand::new(features, flags.join(" "), names.join(" and ")));
        }
    }
    demands
}

/// The variables that the `cc` crate reads in place of `name`.
fn variants(name: &str) -> Vec<String> {
    let target = cargo::variable("TARGET");
    let kind = if target == cargo::variable("HOST") { "HOST" } else { "TARGET" };
    let plain_target = target.replace(['-', '.'], "_");
    vec![
        name.to_owned(),
        format!("{kind}_{name}"),
        format!("{name}_{plain_target}"),
        format!("{name}_{target}"),
    ]
}

fn cpu_flags(variable: String) -> Option<(String, String)> {
    println!("cargo::rerun-if-env-changed={variable}");
    let value = cargo::variable(&variable);
    let may_choose_cpu = |word: &&str| {
        ["-m", "-x", "/arch", "-arch", "@"].iter().any(|start| word.starts_with(start))
    };
    let flags: Vec<&str> =
        value.split([' ', '\t', '\n', '"', '\'']).filter(may_choose_cpu).collect();
    (!flags.is_empty()).then(|| (variable, flags.join(" ")))
}

/// What code compiled with the environment's flags, then `flags`, requires.
pub fn features(arch: Arch, is_cpp: bool, flags: &[String]) -> Result<Set, String> {
    let failed = |error: &dyn ToString| {
        format!("cannot ask the C compiler about `{}`: {}", flags.join(" "), error.to_string())
    };
    let compiler =
        cc::Build::new().cpp(is_cpp).cargo_metadata(false).cargo_warnings(false).try_get_compiler();
    let compiler = compiler.map_err(|error| failed(&error))?;
    let source =
        cargo::path("OUT_DIR").join(if is_cpp { "cpuguard-empty.cpp" } else { "cpuguard-empty.c" });
    fs::write(&source, "").map_err(|error| failed(&error))?;
    let list_macros: &[&str] = match (compiler.is_like_clang_cl(), compiler.is_like_msvc()) {
        (true, _) => &["/E", "-Xclang", "-dM"],
        (_, true) => &["/EP", "/Zc:preprocessor", "/PD"],
        _ => &["-E", "-dM"],
    };
    let output = compiler.to_command().args(flags).args(list_macros).arg(source).output();
    let output = output.map_err(|error| failed(&error))?;
    if !output.status.success() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr)));
    }
    let mut enabled = from_macros(arch, &String::from_utf8_lossy(&output.stdout));
    if compiler.is_like_msvc() && !compiler.is_like_clang_cl() {
        let inherited = compiler.args().iter().filter_map(|flag| flag.to_str());
        enabled |= from_msvc_flags(arch, inherited.chain(flags.iter().map(String::as_str)));
    }
    Ok(arch.table().enforced(arch.table().close(enabled), Set::EMPTY))
}

/// MSVC defines no macro for most of what its last `/arch` flag enables (Microsoft's "/arch (x64)").
fn from_msvc_flags<'a>(arch: Arch, flags: impl Iterator<Item = &'a str>) -> Set {
    let chosen =
        flags.filter_map(|flag| flag.strip_prefix(['/', '-'])?.strip_prefix("arch:")).last();
    let with_avx2 = x86::AVX2 | x86::FMA | x86::BMI1 | x86::BMI2;
    match (arch.is_x86(), chosen.unwrap_or_default()) {
        (true, "SSE4.2") => x86::SSE4_2,
        (true, "AVX2" | "AVX512") => with_avx2,
        (true, "AVX10.1") => with_avx2 | x86::AVX10_1,
        (true, "AVX10.2") => with_avx2 | x86::AVX10_2,
        _ => Set::EMPTY,
    }
}

fn from_macros(arch: Arch, definitions: &str) -> Set {
    let table = arch.table();
    let feature = |name: &str| {
        let regular = match arch {
            Arch::Aarch64 => name.strip_prefix("__ARM_FEATURE_"),
            Arch::Riscv64 => name.strip_prefix("__riscv_"),
            _ => name.strip_prefix("__").and_then(|name| name.strip_suffix("__")),
        };
        let irregular = table.c_macros.iter().find(|(_, known)| *known == name);
        irregular.map(|(feature, _)| *feature).or_else(|| table.feature(regular?.as_bytes()))
    };
    definitions.lines().filter_map(|line| feature(line.split(' ').nth(1)?)).collect()
}

#[test]
fn msvc_enables_more_than_its_macros_say() {
    let enabled = |flags: &str| {
        crate::words::list(Arch::X86_64, from_msvc_flags(Arch::X86_64, flags.split(' ')))
    };
    assert_eq!(enabled("/O2 /arch:AVX2"), "avx2 bmi1 bmi2 fma");
    assert_eq!(enabled("/arch:AVX2 -arch:SSE4.2 /O2"), "sse4.2");
    assert_eq!(enabled("/arch:AVX10.1"), "avx10.1 avx2 bmi1 bmi2 fma");
    assert_eq!(enabled("/arch:AVX512 /arch:SSE2"), "");
}
