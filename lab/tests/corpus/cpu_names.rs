//! A build for a CPU name is accepted on the machines of that name, or the reason is stated here.

use std::collections::HashMap;

use cpuguard_build::internal::Compiler;
use cpuguard_rt::{Arch, Machine};

use crate::{dump, list, rows, text};

/// rustc's names for a core, and the CPUID family and models that have it.
#[rustfmt::skip]
const X86: &[(&str, u32, &[u32])] = &[
    ("nocona", 0xf, &[0x4, 0x6]), ("core2", 6, &[0xf, 0x16]), ("penryn", 6, &[0x17, 0x1d]),
    ("nehalem corei7", 6, &[0x1a, 0x1e, 0x1f, 0x2e]), ("westmere", 6, &[0x25, 0x2c, 0x2f]),
    ("sandybridge corei7-avx", 6, &[0x2a, 0x2d]), ("ivybridge core-avx-i", 6, &[0x3a, 0x3e]),
    ("haswell core-avx2", 6, &[0x3c, 0x3f, 0x45, 0x46]), ("broadwell", 6, &[0x3d, 0x47, 0x4f, 0x56]),
    ("skylake", 6, &[0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6]), ("skylake-avx512 skx", 6, &[0x55]),
    ("cannonlake", 6, &[0x66]), ("icelake-client", 6, &[0x7d, 0x7e]), ("icelake-server", 6, &[0x6a, 0x6c]),
    ("tigerlake", 6, &[0x8c, 0x8d]), ("rocketlake", 6, &[0xa7]), ("alderlake", 6, &[0x97, 0x9a]),
    ("gracemont", 6, &[0xbe]), ("raptorlake", 6, &[0xb7, 0xba, 0xbf]), ("meteorlake", 6, &[0xaa, 0xac]),
    ("arrowlake", 6, &[0xc5]), ("arrowlake-s", 6, &[0xc6]), ("lunarlake", 6, &[0xbd]), ("pantherlake", 6, &[0xcc]),
    ("sapphirerapids", 6, &[0x8f]), ("emeraldrapids", 6, &[0xcf]), ("graniterapids", 6, &[0xad]),
    ("sierraforest", 6, &[0xaf]), ("bonnell atom", 6, &[0x1c, 0x26, 0x36]),
    ("silvermont slm", 6, &[0x37, 0x4a, 0x4c, 0x4d]), ("goldmont", 6, &[0x5c, 0x5f]), ("goldmont-plus", 6, &[0x7a]),
    ("tremont", 6, &[0x86, 0x8a, 0x96, 0x9c]), ("knl", 6, &[0x57]), ("knm", 6, &[0x85]),
];

fn amd_names(family: u32, model: u32) -> &'static str {
    match (family, model) {
        (0xf | 0x11, _) => "k8 opteron athlon64",
        (0x10 | 0x12, _) => "amdfam10 barcelona",
        (0x14, _) => "btver1",
        (0x15, 0..=1) => "bdver1",
        (0x15, 2..=0x1f) => "bdver2",
        (0x15, 0x30..=0x3f) => "bdver3",
        (0x15, _) => "bdver4",
        (0x16, _) => "btver2",
        (0x17, ..0x30) => "znver1",
        (0x17, _) => "znver2",
        (0x19, 0x10..=0x1f | 0x60..) => "znver4",
        (0x19, _) => "znver3",
        (0x1a, _) => "znver5",
        _ => "",
    }
}

/// The start of a machine's name, what it really lacks, and why.
#[rustfmt::skip]
const REFUSED: &[(&str, &str, &str)] = &[
    ("amd-a10-4600m", "bmi1", "its CPUID leaf 7 is empty"),
    ("amd-epyc-7401p-24-core-processor-dual", "sha", "its hypervisor hides it"),
    ("vm-firecracker-intel-granite-rapids-5-10host", "avx512fp16 avxvnni", "KVM in Linux 5.10 hides them"),
    ("intel-celeron-cpu-900", "sse4.1", CUT_DOWN),
    ("pentium-dual-core-cpu-e5200", "sse4.1", CUT_DOWN),
    ("pentium-dual-core-cpu-t4200", "sse4.1", CUT_DOWN),
    ("intel-pentium-cpu-p6100", "pclmulqdq sse4.1 sse4.2", CUT_DOWN),
    ("intel-celeron-cpu-g540", "avx", CUT_DOWN),
    ("intel-celeron-cpu-g1610", "avx f16c", CUT_DOWN),
    ("intel-pentium-cpu-44", "adx avx avx2 bmi1 bmi2 f16c fma", CUT_DOWN),
    ("intel-pentium-cpu-g4", "adx avx avx2 bmi1 bmi2 f16c fma", CUT_DOWN),
    ("linux-rocky8-a64fx", "aes", "the name enables crypto that this chip lacks, and crates then use it unchecked"),
];
const CUT_DOWN: &str = "Intel turns these off in Pentiums and Celerons";

#[derive(Default)]
struct Trials {
    required: HashMap<(String, String), cpuguard_rt::Set>,
    count: usize,
    unexplained: Vec<String>,
}

impl Trials {
    fn build_and_run(&mut self, target: &str, name: &str, slug: &str, machine: &Machine) {
        let probe = || {
            Compiler::from_environment(target)
                .probe(&[format!("-Ctarget-cpu={name}")])
                .unwrap()
                .required()
        };
        let required = *self.required.entry((target.into(), name.into())).or_insert_with(probe);
        let missing = list(Arch::of_triple(target), required & machine.absent);
        let stated = REFUSED
            .iter()
            .find(|(start, ..)| slug.starts_with(start))
            .map_or("", |(_, lacks, _)| lacks);
        self.unexplained
            .extend((missing != stated).then(|| format!("{name} on {slug}: {missing}")));
        self.count += 1;
    }
}

#[test]
fn each_name_on_its_machines() {
    let mut trials = Trials::default();
    for row in rows("x86/expected.tsv") {
        let mut dump = dump(&row);
        let basic = dump.0.get_mut(&(1, 0)).unwrap();
        // Some dumps were taken under a system too old to enable XSAVE.
        basic[2] |= (basic[2] & 1 << 26) << 1;
        let (family, model) = (
            (basic[0] >> 8 & 0xf) + (basic[0] >> 20 & 0xff),
            basic[0] >> 4 & 0xf | basic[0] >> 12 & 0xf0,
        );
        let (arch, machine) = dump.machine().unwrap();
        let names = match row["vendor"].as_str() {
            "GenuineIntel" => X86
                .iter()
                .find(|(_, known, models)| *known == family && models.contains(&model))
                .map_or("", |entry| entry.0),
            "AuthenticAMD" => amd_names(family, model),
            _ => "",
        };
        for name in names.split_terminator(' ').filter(|_| arch == Arch::X86_64) {
            trials.build_and_run("x86_64-unknown-linux-gnu", name, &row["slug"], &machine);
        }
    }
    for row in rows("cpuinfo/index.tsv") {
        let label = row["source_label"].replace('_', "-");
        let (target, name) = match (row["arch"].as_str(), label.as_str()) {
            (_, "" | "power7") => continue,
            ("aarch64", "m1" | "m2") => ("aarch64-unknown-linux-gnu", format!("apple-{label}")),
            ("aarch64", "thunderx2") => ("aarch64-unknown-linux-gnu", "thunderx2t99".into()),
            ("aarch64", _) => ("aarch64-unknown-linux-gnu", label),
            ("powerpc64", _) => {
                ("powerpc64le-unknown-linux-gnu", label.replace("power", "pwr").replace("le", ""))
            }
            ("riscv64", "x60") => ("riscv64gc-unknown-linux-gnu", "spacemit-x60".into()),
            ("riscv64", _) => ("riscv64gc-unknown-linux-gnu", "sifive-u74".into()),
            _ => continue,
        };
        trials.build_and_run(
            target,
            &name,
            &row["slug"],
            &text(&format!("cpuinfo/{}", row["slug"])).1,
        );
    }
    for slug in ["bigsur-m1", "monterey-m1", "monterey-m2", "sequoia-m3", "sequoia-m4"] {
        let machine = text(&format!("sysctl/darwin-{slug}")).1;
        for name in ["apple-m1", &format!("apple-{}", &slug[slug.len() - 2..])] {
            trials.build_and_run("aarch64-apple-darwin", name, slug, &machine);
        }
    }
    assert!(
        trials.unexplained.is_empty() && trials.count > 300,
        "{} trials: {:#?}",
        trials.count,
        trials.unexplained
    );
}
