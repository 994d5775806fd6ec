//! Asks the C compiler which features its flags enable.

use std::fs;

use cpuguard_rt::{Arch, Set};

use super::baseline::Demand;
use crate::cargo;
use crate::rustc::Probed;

/// The predefined macros whose names are not their features' names.
const IRREGULAR: [(&str, &str); 12] = [
    ("__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16", "cmpxchg16b"),
    ("__ARM_FEATURE_QRDMX", "rdm"),
    ("__ARM_FEATURE_JCVT", "jsconv"),
    ("__ARM_FEATURE_COMPLEX", "fcma"),
    ("__ARM_FEATURE_FP16_SCALAR_ARITHMETIC", "fp16"),
    ("__ARM_FEATURE_MATMUL_INT8", "i8mm"),
    ("__ARM_FEATURE_BF16_VECTOR_ARITHMETIC", "bf16"),
    ("__ARM_FEATURE_SVE_MATMUL_FP32", "f32mm"),
    ("__ARM_FEATURE_SVE_MATMUL_FP64", "f64mm"),
    ("_ARCH_PWR8", "power8-vector"),
    ("_ARCH_PWR9", "power9-vector"),
    ("_ARCH_PWR10", "power10-vector"),
];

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
    match output.status.success() {
        true => Ok(from_macros(arch, &String::from_utf8_lossy(&output.stdout))),
        false => Err(failed(&String::from_utf8_lossy(&output.stderr))),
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
        let irregular =
            IRREGULAR.iter().find(|(known, _)| *known == name).map(|(_, feature)| *feature);
        table.feature(irregular.or(regular)?.as_bytes())
    };
    let enabled = definitions.lines().filter_map(|line| feature(line.split(' ').nth(1)?)).collect();
    table.enforced(table.close(enabled), Set::EMPTY)
}
