//! The baseline that a file is held to.

use anyhow::{Result, anyhow};
use cpuguard_build::internal::{Baseline, Compiler, Settings, as_level};
use cpuguard_rt::detect::darwin::APPLE_M1;
use cpuguard_rt::table::x86;
use cpuguard_rt::{Arch, Set};
use object::BinaryFormat;

use crate::binary::records::Record;
use crate::release::Binary;

#[derive(Clone)]
pub struct AllowedFeatures {
    pub name: String,
    pub source: String,
    /// What the target guarantees.
    pub given: Set,
    /// That, and the baseline.
    pub allowed: Set,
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
                allowed: given | baseline.allowed(arch),
                name: baseline.text,
                source: baseline.source,
                given,
            },
            None => {
                let required: Set = records.iter().map(Record::required).collect();
                let source =
                    if records.is_empty() { "the target's default" } else { "the file's record" };
                AllowedFeatures {
                    name: as_level(arch, given, required),
                    source: source.to_owned(),
                    given,
                    allowed: given | required,
                }
            }
        })
    }

    /// A wheel may hold a module once per CPU, as `module_avx2`, and choose one in Python.
    pub fn allow_named_variant(&mut self, arch: Arch, path: &str) {
        let name = path.rsplit(['/', ' ']).next().unwrap_or(path).to_lowercase().replace('-', "_");
        let variants = [
            ("avx512", arch.table().all()),
            ("x86_64_v4", x86::V4),
            ("avx2", x86::V3),
            ("x86_64_v3", x86::V3),
            ("aesni", x86::V2 | x86::AES | x86::PCLMULQDQ),
            ("clmul", x86::V2 | x86::PCLMULQDQ),
            ("shani", x86::V2 | x86::SHA),
        ];
        if let Some((part, features)) =
            variants.into_iter().find(|(part, _)| arch.is_x86() && name.contains(part))
        {
            (self.allowed, self.name, self.source) =
                (self.allowed | features, part.to_owned(), "its file's name".to_owned());
        }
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

/// rustc for the target that a record names. It would take a path for a file to read.
pub fn compiler(target: &str) -> Option<Compiler> {
    let is_triple = !target.contains(['/', '\\']) && !target.ends_with(".json");
    is_triple.then(|| Compiler::from_environment(target))
}

/// rustc's defaults. The usual ones are here, so that an audit needs no rustc.
fn guaranteed(arch: Arch, target: &str) -> Set {
    let table = arch.table();
    let is_unusual =
        target.starts_with("x86_64h") || target.contains("-apple-") && !target.ends_with("darwin");
    if let Some(probed) = is_unusual.then(|| compiler(target)?.probe(&[]).ok()).flatten() {
        return probed.given;
    }
    let more = match (
        arch.is_x86(),
        ["windows", "darwin", "android"].into_iter().find(|system| target.contains(system)),
    ) {
        (true, Some("windows")) => x86::CMPXCHG16B | x86::LAHFSAHF | x86::SSE3,
        (true, Some("darwin")) => x86::CMPXCHG16B | x86::LAHFSAHF | x86::SSE4_1,
        (true, Some(_)) => x86::POPCNT | x86::SSE4_2,
        (false, Some("darwin")) => APPLE_M1,
        _ => Set::EMPTY,
    };
    table.close(table.lowest_level() | more)
}

#[test]
fn the_defaults_are_those_of_rustc() {
    for system in
        ["unknown-linux-gnu", "pc-windows-msvc", "apple-darwin", "linux-android", "apple-ios"]
    {
        for arch in [Arch::X86_64, Arch::Aarch64] {
            let target = format!("{}-{system}", arch.name());
            let given = Compiler::from_environment(&target).probe(&[]).unwrap().given;
            let enforced =
                |set| crate::report::output::names(arch, arch.table().enforced(set, Set::EMPTY));
            assert_eq!(enforced(guaranteed(arch, &target)), enforced(given), "{target}");
        }
    }
}
