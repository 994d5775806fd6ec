//! x86, where CPUID describes the caches and cores.

use cpuguard_rt::Set;
use raw_cpuid::{CacheType, CpuId, CpuIdReader, CpuIdReaderNative, TopologyType};

use crate::host::topology::Topology;

pub fn scalable_vector_bytes(_usable: Set) -> Option<usize> {
    None
}

#[inline]
pub fn timestamp() -> u64 {
    let (low, high): (u32, u32);
    // SAFETY: every CPU that Rust has a target for has RDTSC.
    unsafe {
        core::arch::asm!("rdtsc", out("eax") low, out("edx") high, options(nomem, nostack, preserves_flags))
    };
    u64::from(high) << 32 | u64::from(low)
}

pub fn topology() -> Topology {
    decode(CpuIdReaderNative, || super::os::topology().cores)
}

/// Threads per core, and per socket.
fn threads(cpuid: &CpuId<impl CpuIdReader>) -> (usize, usize) {
    let count = |kind| {
        cpuid
            .get_extended_topology_info()?
            .take(8)
            .find(|level| level.level_type() == kind)
            .map(|level| usize::from(level.processors()))
    };
    if let (Some(per_core @ 1..), Some(per_socket @ 1..)) =
        (count(TopologyType::SMT), count(TopologyType::Core))
    {
        return (per_core, per_socket);
    }
    let basic = cpuid.get_feature_info();
    let logical = basic
        .as_ref()
        .filter(|basic| basic.has_htt())
        .map_or(1, |basic| usize::from(basic.max_logical_processor_ids()).max(1));
    let vendor = cpuid.get_vendor_info();
    if vendor.is_some_and(|vendor| matches!(vendor.as_str(), "AuthenticAMD" | "HygonGenuine")) {
        // Before Zen, the two halves of a module have their own L1 and count as cores.
        let is_zen = basic.is_some_and(|basic| basic.family_id() >= 0x17);
        let per_core = cpuid
            .get_processor_topology_info()
            .filter(|_| is_zen)
            .map_or(1, |info| info.threads_per_core().into());
        return (
            per_core,
            cpuid
                .get_processor_capacity_feature_info()
                .map_or(logical, |info| info.num_phys_threads()),
        );
    }
    let cores = cpuid
        .get_cache_parameters()
        .and_then(|mut caches| caches.next())
        .map_or(1, |cache| cache.max_cores_for_package());
    ((logical / cores).max(1), logical)
}

/// On a hybrid CPU, threads per core differ between cores, so only the OS can count them all.
pub fn decode(reader: impl CpuIdReader, count_cores: impl FnOnce() -> Option<usize>) -> Topology {
    const ATOM: u32 = 0x20;
    let cpuid = CpuId::with_cpuid_reader(reader.clone());
    let (per_core, per_socket) = threads(&cpuid);
    let is_hybrid = reader.cpuid1(0).eax >= 0x1a && reader.cpuid2(7, 0).edx & 1 << 15 != 0;
    let cores =
        is_hybrid.then(count_cores).flatten().unwrap_or(per_socket / per_core.max(1)).max(1);
    let mut topology = Topology { cores: Some(cores), ..Topology::default() };

    let listed = cpuid.get_cache_parameters().into_iter().flatten().take(8);
    for cache in
        listed.filter(|cache| matches!(cache.cache_type(), CacheType::Data | CacheType::Unified))
    {
        let bytes = cache.associativity()
            * cache.physical_line_partitions()
            * cache.coherency_line_size()
            * cache.sets();
        // The count is of thread IDs, which may be sparse: an Intel P-core's own L2 claims eight.
        let sharing = match cache.level() {
            1 => 1,
            2 if is_hybrid && reader.cpuid2(0x1a, 0).eax >> 24 == ATOM => 4,
            2 if is_hybrid => 1,
            _ if is_hybrid => cores,
            _ => (cache.max_cores_for_cache() / per_core.max(1)).min(cores),
        };
        topology.add_cache(cache.level().into(), bytes, sharing);
    }
    for (level, bytes) in older_sizes(&cpuid) {
        if topology.cache_per_core(level).is_none() {
            topology.add_cache(level, bytes, if level == 3 { cores } else { 1 });
        }
    }
    topology
}

/// Levels and sizes from AMD's older leaves, then from the descriptors of Intel's 32-bit CPUs.
fn older_sizes(cpuid: &CpuId<impl CpuIdReader>) -> impl Iterator<Item = (usize, usize)> {
    let (first, later) = (cpuid.get_l1_cache_and_tlb_info(), cpuid.get_l2_l3_cache_and_tlb_info());
    let sizes = [
        (1, first.map_or(0, |info| usize::from(info.dcache_size()) << 10)),
        (2, later.as_ref().map_or(0, |info| usize::from(info.l2cache_size()) << 10)),
        (3, later.map_or(0, |info| usize::from(info.l3cache_size()) << 19)),
    ];
    let described = cpuid.get_cache_info().into_iter().flatten().filter_map(|descriptor| {
        let (name, size) = descriptor.desc().split_once(" cache: ")?;
        let level =
            ["1st-level data", "2nd-level", "3rd-level"].iter().position(|known| *known == name)?
                + 1;
        let (number, unit) = size.split_at(size.find(|letter: char| !letter.is_ascii_digit())?);
        Some((
            level,
            number.parse::<usize>().ok()? << if unit[1..].starts_with('M') { 20 } else { 10 },
        ))
    });
    sizes.into_iter().chain(described)
}
