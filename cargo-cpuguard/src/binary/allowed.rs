//! The features that a binary may use: those of its baseline, and those that its target guarantees.

use anyhow::{Result, anyhow};
use cpuguard_build::internal::{Baseline, Settings, as_level};
use cpuguard_rt::{Arch, Set};
use object::BinaryFormat;

use super::records::Record;
use crate::base::target::guaranteed;
use crate::release::Binary;

#[derive(Clone)]
pub struct AllowedFeatures {
    /// The baseline as it is written, and where that was.
    pub baseline: String,
    pub source: String,
    /// What the target guarantees.
    pub given: Set,
    /// That, and the baseline.
    pub all: Set,
}

impl AllowedFeatures {
    /// The option's baseline, else the manifest's, else the records', else the target's default.
    pub fn of(
        binary: &Binary,
        arch: Arch,
        records: &[Record],
        option: Option<&Baseline>,
        settings: &Settings,
    ) -> Result<AllowedFeatures> {
        let target = records
            .first()
            .map_or_else(|| usual_target(binary, arch), |record| record.get("target"));
        let given = guaranteed(arch, &target);
        let declared = match option {
            Some(baseline) => Ok(Some(baseline.clone())),
            None => settings.baseline(arch, &target),
        };
        Ok(match declared.map_err(|error| anyhow!(error))? {
            Some(baseline) => AllowedFeatures {
                all: given | baseline.allowed(arch),
                baseline: baseline.text,
                source: baseline.source,
                given,
            },
            None => {
                let required: Set = records.iter().map(Record::required).collect();
                let source =
                    if records.is_empty() { "the target's default" } else { "the file's record" };
                AllowedFeatures {
                    baseline: as_level(arch, given, required),
                    source: source.to_owned(),
                    given,
                    all: given | required,
                }
            }
        })
    }
}

fn usual_target(binary: &Binary, arch: Arch) -> String {
    let system = match binary.file.format() {
        BinaryFormat::Pe => "pc-windows-msvc",
        BinaryFormat::MachO => "apple-darwin",
        _ => "unknown-linux-gnu",
    };
    format!("{}-{system}", arch.name())
}
