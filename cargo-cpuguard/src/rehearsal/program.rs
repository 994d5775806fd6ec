//! What a rehearsal must know about the program that it runs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cpuguard_build::internal::{Baseline, Settings};
use cpuguard_rt::{Arch, Set};

use crate::binary::allowed::AllowedFeatures;
use crate::binary::image::architecture;
use crate::binary::records;
use crate::release;

pub struct Program {
    pub arch: Arch,
    pub allowed: AllowedFeatures,
    pub is_guarded: bool,
    /// By its guards.
    pub required: Set,
    pub fallback: Option<PathBuf>,
}

pub fn read(path: &Path, baseline: Option<&str>, settings: &Settings) -> Result<Program> {
    let inputs = release::open(path)?;
    let binaries = inputs
        .iter()
        .filter(|input| input.member.is_none())
        .map(|input| input.binaries())
        .next()
        .transpose()?
        .unwrap_or_default();
    let binary =
        binaries.first().filter(|binary| binary.file.format() == object::BinaryFormat::Elf);
    let (binary, arch) = binary
        .and_then(|binary| Some((binary, architecture(&binary.file)?)))
        .context("only Linux programs for x86-64 and AArch64 can be rehearsed")?;
    let records = records::read(binary)?;
    let fallback =
        records.iter().map(|record| record.get("fallback")).find(|name| !name.is_empty());
    let baseline = baseline
        .map(|text| Baseline::parse(arch, text, "--baseline"))
        .transpose()
        .map_err(anyhow::Error::msg)?;
    Ok(Program {
        arch,
        allowed: AllowedFeatures::of(binary, arch, &records, baseline.as_ref(), settings)?,
        is_guarded: !records.is_empty(),
        required: records.iter().map(|record| record.required()).collect(),
        fallback: fallback
            .and_then(|name| Some(path.canonicalize().ok()?.with_file_name("").join(name)))
            .filter(|beside| beside.is_file()),
    })
}
