//! macOS. The plain `hw.` cache keys describe the efficiency cores, so those of the fastest come first.

use cpuguard_rt::platform::os::sysctl;

use crate::host::topology::Topology;

pub fn vendor() -> Option<&'static str> {
    Some("Apple")
}

pub fn topology() -> Topology {
    let number = |key: &[u8]| sysctl(key).map(|value| value as usize).filter(|&value| value > 0);
    let mut topology = Topology { cores: number(b"hw.physicalcpu\0"), ..Topology::default() };
    let first = number(b"hw.perflevel0.l1dcachesize\0").or_else(|| number(b"hw.l1dcachesize\0"));
    topology.add_cache(1, first.unwrap_or(0), 1);
    if let Some((bytes, cores)) =
        number(b"hw.perflevel0.l2cachesize\0").zip(number(b"hw.perflevel0.cpusperl2\0"))
    {
        topology.add_cache(2, bytes, cores);
    }
    topology
}
