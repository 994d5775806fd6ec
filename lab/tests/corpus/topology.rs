//! Caches, cores, tiers and data types of the recorded CPUs.

use cpuguard::__private::{Capabilities, arch::decode};
use cpuguard::DataType::*;
use cpuguard_rt::query::tier::Cap;
use raw_cpuid::CpuIdResult;

use crate::{Row, dump, rows};

fn row(slug: &str) -> Row {
    rows("x86/expected.tsv").into_iter().find(|row| row["slug"].starts_with(slug)).expect(slug)
}

/// Each level's size in KiB and the cores that share it, and the cores per socket.
fn topology(row: &Row) -> ([Option<(usize, usize)>; 4], usize) {
    let dump = dump(row);
    let reader = |leaf, subleaf| {
        let [eax, ebx, ecx, edx] = dump.0.get(&(leaf, subleaf)).copied().unwrap_or_default();
        CpuIdResult { eax, ebx, ecx, edx }
    };
    let topology = decode(reader, || row["cores"].parse().ok());
    (
        topology.caches.map(|cache| cache.map(|cache| (cache.bytes >> 10, cache.cores))),
        topology.cores.unwrap(),
    )
}

#[test]
fn cache_sizes() {
    let (mut compared, mut differences) = (0, Vec::new());
    // That 32-bit CPU has a cache descriptor that Intel's manual lacks, at which raw-cpuid stops.
    for row in rows("x86/expected.tsv")
        .into_iter()
        .filter(|row| row["slug"] != "intel-celeron-cpu-1-80ghz")
    {
        let (caches, cores) = topology(&row);
        assert!(cores > 0);
        for (column, cache) in ["l1d_kb", "l2_kb", "l3_kb"].into_iter().zip(caches) {
            let Ok(expected @ 1..) = row[column].parse::<usize>() else { continue };
            compared += 1;
            // CPUID gives the L3 of both dies and the cores of both, which is the same per core.
            let expected = if row["slug"].contains("magnycours") && column == "l3_kb" {
                2 * expected
            } else {
                expected
            };
            if cache.map(|(size, _)| size) != Some(expected) {
                differences.push(format!("{} {column}: {cache:?}, not {expected}", row["slug"]));
            }
        }
    }
    assert!(differences.is_empty() && compared > 600, "{compared}: {differences:#?}");
}

#[test]
fn sharing_and_cores() {
    for (slug, sharing, cores) in [
        ("12th-gen-intel-core-i7-12700h", [1, 1, 14], 14),
        ("intel-xeon-platinum-8180", [1, 1, 28], 28),
        ("intel-core-i7-6700k", [1, 1, 4], 4),
        ("amd-ryzen-5-3600x", [1, 1, 3], 6),
    ] {
        let (caches, counted) = topology(&row(slug));
        assert_eq!(
            ([0, 1, 2].map(|level| caches[level].unwrap().1), counted),
            (sharing, cores),
            "{slug}"
        );
    }
}

#[test]
fn tiers_and_data_types() {
    // Whether bf16, f16 and f8 are usable, then whether they are for training.
    for (slug, cap, tier, types, bytes, scale) in [
        ("intel-core-i7-6700k", "all", "avx2", "--- ---", 32, 0.5),
        ("12th-gen-intel-core-i7-12700h", "all", "avx2_vnni", "--- ---", 32, 1.0),
        ("intel-core-ultra-9-288v", "all", "avx2_vnni_2", "yy- ---", 32, 1.0),
        ("intel-xeon-platinum-8180", "all", "avx512_core", "y-- y--", 64, 0.5),
        ("intel-xeon-gold-6330", "all", "avx512_core_vnni", "y-- y--", 64, 1.0),
        ("amd-epyc-9654", "all", "avx512_core_bf16", "y-- y--", 64, 1.0),
        ("intel-xeon-w9-3475x", "all", "avx512_core_amx", "yyy yyy", 64, 1.0),
        ("intel-xeon-w9-3475x", "avx512_core_fp16", "avx512_core_fp16", "yyy yyy", 64, 1.0),
        ("intel-xeon-w9-3475x", "x86-64-v4", "avx512_core", "y-- y--", 64, 0.5),
        ("intel-xeon-w9-3475x", "avx2_vnni_2", "avx2_vnni", "--- ---", 32, 1.0),
        (
            "vm-firecracker-intel-granite-rapids-6-1",
            "all",
            "avx512_core_amx_fp16",
            "yyy yyy",
            64,
            1.0,
        ),
    ] {
        let (arch, machine) = dump(&row(slug)).machine().unwrap();
        let cap = Cap::parse(arch, cap.as_bytes()).unwrap();
        let found = Capabilities::new(arch, machine.usable(arch) - cap.hidden(arch), cap, None);
        let marks = |test: &dyn Fn(_) -> bool| {
            String::from_iter([Bf16, F16, F8E5M2].map(|kind| if test(kind) { 'y' } else { '-' }))
        };
        let supported = format!(
            "{} {}",
            marks(&|kind| found.supports(kind)),
            marks(&|kind| found.supports_training(kind))
        );
        assert_eq!(
            (found.isa().to_string(), supported, found.vector_bytes(), found.int8_weight_scale()),
            (tier.into(), types.into(), Some(bytes), scale),
            "{slug}"
        );
    }
    for row in rows("x86/expected.tsv")
        .iter()
        .filter(|row| row["notes"].split(' ').any(|note| note == "amx"))
    {
        let (arch, machine) = dump(row).machine().unwrap();
        assert!(
            Capabilities::new(arch, machine.usable(arch), Cap::NONE, None)
                .has(cpuguard::Isa::Avx512CoreAmx),
            "{}",
            row["slug"]
        );
    }
}
