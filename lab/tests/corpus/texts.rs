//! `/proc/cpuinfo` and `sysctl` texts.

use cargo_cpuguard::pasted;
use cpuguard_rt::Arch;
use cpuguard_rt::feature::{aarch64 as arm, x86};

use crate::{features, read, rows, text};

#[test]
fn every_cpuinfo_is_read_as_its_architecture() {
    let index = rows("cpuinfo/index.tsv");
    assert_eq!(index.len(), 96);
    for row in index {
        let (slug, source) = (&row["slug"], read(&format!("cpuinfo/{}.txt", row["slug"])));
        // 32-bit Arm is not checked, and the PlayStation 3's text names no POWER generation.
        if row["arch"] == "arm" || slug == "hwloc-2ps3-2t" {
            assert!(pasted::parse(&source).is_err(), "{slug}");
            continue;
        }
        let (arch, machine) = text(&format!("cpuinfo/{slug}"));
        assert!(arch.name().starts_with(&row["arch"]), "{slug}");
        let line = source
            .lines()
            .find(|line| line.starts_with("Features") || line.starts_with("flags"))
            .unwrap_or("");
        // These kernels predate the second bit of FP16.
        assert!(
            (machine.present | arm::FP16.when(arch == Arch::Aarch64))
                .contains(features(arch, line)),
            "{slug}"
        );
        assert!(arch != Arch::Aarch64 || features(arch, line).contains(machine.present), "{slug}");
    }
}

#[test]
fn macs() {
    for name in ["bigsur-m1", "monterey-m1", "monterey-m2", "sequoia-m3", "sequoia-m4"] {
        let (arch, machine) = text(&format!("sysctl/darwin-{name}"));
        assert_eq!(arch, Arch::Aarch64);
        assert!(
            machine.present.contains(arm::LSE | arm::SHA3 | arm::DOTPROD)
                && machine.absent.meets(arm::SVE),
            "{name}"
        );
        assert_eq!(machine.present.meets(arm::I8MM), !name.ends_with("m1"));
        assert_eq!(machine.present.meets(arm::SME2), name.ends_with("m4"));
    }
    assert!(text("sysctl/darwin-sequoia-m4").1.absent.meets(arm::SSBS));
    for (name, level) in [("ivybridge", 1), ("haswell", 2), ("skylake", 2)] {
        let (arch, machine) = text(&format!("sysctl/darwin-mojave-{name}"));
        assert_eq!(arch.table().level_of(machine.present), Some(level));
        assert!(machine.absent.contains(x86::V4 - x86::V3));
    }
}
