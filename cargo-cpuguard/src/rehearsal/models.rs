//! The QEMU CPUs that stand for a baseline, and for one just below it.

use anyhow::{Context, Result, anyhow, ensure};
use cpuguard_build::internal::{Compiler, as_level, list, parse};
use cpuguard_rt::platform::ARCH;
use cpuguard_rt::{Arch, Set};
use serde::Deserialize;

use super::emulator::Emulator;
use crate::base::Features;
use crate::binary::allowed::AllowedFeatures;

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

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Baseline,
    Below,
    Chosen,
}

pub struct Model {
    pub role: Role,
    pub label: String,
    /// For QEMU's `-cpu`.
    pub name: String,
    pub features: Set,
    /// What it should have, and QEMU cannot emulate.
    pub lacks: Set,
    pub note: String,
}

/// The part of `cargo cpuguard host --json` that tells what a model has.
#[derive(Deserialize)]
struct Host {
    features: Vec<String>,
}

pub fn choose(
    emulator: &Emulator,
    allowed: &AllowedFeatures,
    chosen: &[String],
) -> Result<Vec<Model>> {
    let (arch, table) = (emulator.arch, emulator.arch.table());
    let wanted = allowed.all - table.invisible;
    let mut models = if arch.is_x86() {
        x86(emulator, allowed, wanted)?
    } else {
        arm(emulator, allowed, table.enforced(wanted, Set::EMPTY))?
    };
    for name in chosen {
        models.push(model(Role::Chosen, name.clone(), name.clone(), features(emulator, name)?));
    }
    Ok(models)
}

fn model(role: Role, label: String, name: String, features: Set) -> Model {
    Model { role, label, name, features, lacks: Set::EMPTY, note: String::new() }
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

fn x86(emulator: &Emulator, allowed: &AllowedFeatures, wanted: Set) -> Result<Vec<Model>> {
    let (arch, table, possible) = (Arch::X86_64, Arch::X86_64.table(), features(emulator, "max")?);
    let exactly = |role, label: String, features: Set| {
        let spelt = |name: &'static str| {
            QEMU_SPELLINGS
                .iter()
                .find(|(ours, _)| *ours == name)
                .map_or(name, |(_, theirs)| *theirs)
        };
        let additions = String::from_iter(
            Features::new(arch, features & possible)
                .names()
                .into_iter()
                .map(|name| format!(",{}=on", spelt(name))),
        );
        Model {
            lacks: features - possible,
            ..model(
                role,
                label,
                format!("qemu64,pni=off,cx16=off,lahf-lm=off,svm=off{additions}"),
                features,
            )
        }
    };
    let below = table
        .level_sets
        .iter()
        .map(|level| *level | allowed.given)
        .rfind(|level| wanted.contains(*level) && !level.contains(wanted));
    let below = below.map(|features| {
        exactly(
            Role::Below,
            format!("{} (below)", as_level(arch, features, Set::EMPTY)),
            features - table.invisible,
        )
    });
    Ok([exactly(Role::Baseline, format!("{} (baseline)", allowed.baseline), wanted)]
        .into_iter()
        .chain(below)
        .collect())
}

fn arm(emulator: &Emulator, allowed: &AllowedFeatures, wanted: Set) -> Result<Vec<Model>> {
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
    let mut baseline = Model {
        lacks: wanted - has,
        ..model(Role::Baseline, format!("{name} (baseline)"), name.to_owned(), has)
    };
    let extra = arch.table().enforced(has, Set::EMPTY) - allowed.all;
    if !extra.is_empty() {
        let extra =
            if name == "max" { "all that QEMU knows".to_owned() } else { list(arch, extra) };
        baseline.note =
            format!("QEMU has no CPU with exactly the baseline, so `audit` must rule out: {extra}");
    }
    let below = cores[..enough]
        .last()
        .map(|&(name, has)| model(Role::Below, format!("{name} (below)"), name.to_owned(), has));
    Ok([baseline].into_iter().chain(below).collect())
}
