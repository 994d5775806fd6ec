//! The flags that a variant is compiled with.

use cpuguard_build::internal::{Baseline, ParsedFlags};
use cpuguard_rt::{Arch, Set};

/// The user's flags, with the variant's CPU in place of theirs.
pub fn flags(arch: Arch, baseline: &Baseline, users: Vec<String>) -> Vec<String> {
    let (table, ParsedFlags { mut others, features, .. }) =
        (arch.table(), ParsedFlags::parse(&users));
    let wanted = baseline.features.enforced(table);
    // Only on these are levels CPU names too.
    let level = table
        .level_of(baseline.allowed(arch) | table.lowest_level())
        .filter(|_| matches!(arch, Arch::X86_64 | Arch::Powerpc64));
    others.extend(level.map(|level| format!("-Ctarget-cpu={}", table.levels.str(level))));
    let from_level: Set = level.map_or(table.lowest_level(), |level| table.level_sets[level]);
    let is_cpu_feature =
        |name: &str| table.feature(name.as_bytes()).or(table.level(name.as_bytes())).is_some();
    let kept = features
        .iter()
        .filter(|(on, name)| !on || !is_cpu_feature(name))
        .map(|(on, name)| format!("{}{name}", if *on { '+' } else { '-' }));
    let features =
        Vec::from_iter(table.names(wanted - from_level).map(|name| format!("+{name}")).chain(kept));
    others
        .extend((!features.is_empty()).then(|| format!("-Ctarget-feature={}", features.join(","))));
    others
}

#[test]
fn other_flags_are_kept() {
    let flags = |arch, baseline, users: &str| {
        flags(
            arch,
            &Baseline::parse(arch, baseline, "").unwrap(),
            users.split_whitespace().map(str::to_owned).collect(),
        )
        .join(" ")
    };
    assert_eq!(
        flags(
            Arch::X86_64,
            "x86-64-v2+adx",
            "--cfg tokio -C target-cpu=native -C target-feature=+crt-static,+avx2 -C opt-level=2"
        ),
        "--cfg tokio -C opt-level=2 -Ctarget-cpu=x86-64-v2 -Ctarget-feature=+adx,+crt-static"
    );
    assert_eq!(
        flags(Arch::Aarch64, "armv8.2-a+dotprod", ""),
        "-Ctarget-feature=+crc,+dotprod,+lse,+rdm"
    );
}
