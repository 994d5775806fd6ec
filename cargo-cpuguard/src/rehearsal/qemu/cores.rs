//! The QEMU CPUs that stand for a baseline, and for one just below it.

use anyhow::{Context, Result, anyhow, ensure};
use cpuguard_build::internal::{Compiler, list, parse};
use cpuguard_rt::platform::ARCH;
use cpuguard_rt::{Arch, Set};
use serde::Deserialize;

use super::emulator::Emulator;
use crate::base::Features;
use crate::binary::allowed::AllowedFeatures;
use crate::rehearsal::models::{Model, Role, x86_levels};

/// QEMU's names for the x86 features that it can emulate, where they are not rustc's.
const QEMU_SPELLINGS: [(&str, &str); 6] = [
    ("cmpxchg16b", "cx16"),
    ("lahfsahf", "lahf-lm"),
    ("lzcnt", "abm"),
    ("prfchw", "3dnowprefetch"),
    ("sha", "sha-ni"),
    ("sse3", "pni"),
];
/// From the least to the most. Arm features cannot be chosen one by one.
const ARM_CORES: [&str; 6] =
    ["cortex-a53", "cortex-a76", "a64fx", "neoverse-v1", "cortex-a710", "neoverse-n2"];

/// How QEMU stands for a model.
#[derive(Default)]
pub struct Core {
    /// For QEMU's `-cpu`.
    pub name: String,
    /// What it should have, and QEMU cannot emulate.
    pub lacks: Set,
    pub note: String,
}

/// The part of `cargo cpuguard host --json` that tells what a model has.
#[derive(Deserialize)]
struct Host {
    features: Vec<String>,
}

pub fn levels(emulator: &Emulator, allowed: &AllowedFeatures) -> Result<Vec<(Model, Core)>> {
    let table = emulator.arch.table();
    match emulator.arch.is_x86() {
        true => x86(emulator, allowed),
        false => arm(emulator, allowed, table.enforced(allowed.all - table.invisible, Set::EMPTY)),
    }
}

pub fn chosen(emulator: &Emulator, name: &str) -> Result<(Model, Core)> {
    Ok(named(emulator.arch, Role::Chosen, name, features(emulator, name)?))
}

fn named(arch: Arch, role: Role, name: &str, features: Set) -> (Model, Core) {
    let label = match role {
        Role::Baseline => format!("{name} (baseline)"),
        Role::Below => format!("{name} (below)"),
        Role::Chosen => name.to_owned(),
    };
    (Model { arch, role, label, features }, Core { name: name.to_owned(), ..Core::default() })
}

/// What a model has: this very program says, under the emulator, or else rustc, by its name.
fn features(emulator: &Emulator, name: &str) -> Result<Set> {
    let arch = emulator.arch;
    if arch != ARCH {
        ensure!(!arch.is_x86(), "x86-64 programs can be rehearsed only on an x86-64 machine");
        let probe = |core| {
            Compiler::from_environment("aarch64-unknown-linux-gnu")
                .probe(&[format!("-Ctarget-cpu={core}")])
        };
        let core = name.split(',').next().unwrap_or(name);
        return if core == "max" {
            Ok(arch.table().all())
        } else {
            Ok(probe(core).map_err(|error| anyhow!("--cpu {name}: {error}"))?.enabled)
        };
    }
    let output =
        emulator.command(name).arg(std::env::current_exe()?).args(["host", "--json"]).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let host: Host = serde_json::from_slice(&output.stdout)
        .ok()
        .with_context(|| format!("QEMU cannot run the CPU {name}: {}", errors.trim()))?;
    Ok(parse(arch, &host.features.join(" ")).unwrap_or_default().named)
}

fn x86(emulator: &Emulator, allowed: &AllowedFeatures) -> Result<Vec<(Model, Core)>> {
    let possible = features(emulator, "max")?;
    let spelt = |name| QEMU_SPELLINGS.iter().find(|it| it.0 == name).map_or(name, |it| it.1);
    let exactly = |model: Model| {
        let names = Features::new(model.arch, model.features & possible).names();
        let additions = String::from_iter(names.into_iter().map(|it| format!(",{}=on", spelt(it))));
        let name = format!("qemu64,pni=off,cx16=off,lahf-lm=off,svm=off{additions}");
        let lacks = model.features - possible;
        (model, Core { name, lacks, note: String::new() })
    };
    Ok(x86_levels(allowed).into_iter().map(exactly).collect())
}

fn arm(emulator: &Emulator, allowed: &AllowedFeatures, wanted: Set) -> Result<Vec<(Model, Core)>> {
    let (arch, listing) = (Arch::Aarch64, emulator.command("help").output()?.stdout);
    let listing = String::from_utf8_lossy(&listing);
    let available = ARM_CORES
        .into_iter()
        .filter(|core| listing.split_whitespace().any(|name| name == *core))
        .chain(["max"]);
    let cores =
        available.map(|core| Ok((core, features(emulator, core)?))).collect::<Result<Vec<_>>>()?;
    let enough =
        cores.iter().position(|(_, features)| features.contains(wanted)).unwrap_or(cores.len() - 1);
    let (name, has) = cores[enough];
    let mut baseline = named(arch, Role::Baseline, name, has);
    baseline.1.lacks = wanted - has;
    let extra = arch.table().enforced(has, Set::EMPTY) - allowed.all;
    if !extra.is_empty() {
        let extra =
            if name == "max" { "all that QEMU knows".to_owned() } else { list(arch, extra) };
        baseline.1.note =
            format!("QEMU has no CPU with exactly the baseline, so `audit` must rule out: {extra}");
    }
    let below = cores[..enough].last().map(|&(name, has)| named(arch, Role::Below, name, has));
    Ok([baseline].into_iter().chain(below).collect())
}
