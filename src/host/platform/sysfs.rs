//! Linux describes the first CPU in files. Where they are missing, all is unknown.

use std::format;
use std::string::String;

use crate::host::topology::Topology;

fn read(path: &str) -> Option<String> {
    std::fs::read_to_string(format!("/sys/devices/system/cpu/{path}")).ok()
}

pub fn topology() -> Topology {
    decode(read)
}

/// The maker of an Arm CPU's design, by the implementer field of its main ID register.
pub fn vendor() -> Option<&'static str> {
    let id = u64::from_str_radix(
        read("cpu0/regs/identification/midr_el1")?.trim().strip_prefix("0x")?,
        16,
    )
    .ok()?;
    let known = [
        (0x41, "ARM"),
        (0x43, "Cavium"),
        (0x46, "Fujitsu"),
        (0x48, "HiSilicon"),
        (0x4e, "NVIDIA"),
        (0x51, "Qualcomm"),
        (0x61, "Apple"),
        (0xc0, "Ampere"),
    ];
    known.iter().find(|(implementer, _)| *implementer == id >> 24 & 0xff).map(|(_, name)| *name)
}

fn decode(read: impl Fn(&str) -> Option<String>) -> Topology {
    let cpus = |path: &str| Some(members(&read(path)?));
    // A core is counted at its first thread.
    let cores_in = |path: &str| {
        let leads_a_core = |cpu: &usize| {
            cpus(&format!("cpu{cpu}/topology/thread_siblings_list"))
                .is_none_or(|threads| threads.first() == Some(cpu))
        };
        Some(cpus(path)?.into_iter().filter(leads_a_core).count()).filter(|&cores| cores > 0)
    };
    let mut topology =
        Topology { cores: cores_in("cpu0/topology/core_siblings_list"), ..Topology::default() };
    for folder in (0..8).map(|index| format!("cpu0/cache/index{index}")) {
        let Some(kind) = read(&format!("{folder}/type")) else { break };
        let number = |name| {
            read(&format!("{folder}/{name}"))
                .and_then(|text| text.trim().trim_end_matches('K').parse::<usize>().ok())
        };
        if let (Some(level), Some(kib), false) =
            (number("level"), number("size"), kind.trim() == "Instruction")
        {
            topology.add_cache(
                level,
                kib << 10,
                cores_in(&format!("{folder}/shared_cpu_list")).unwrap_or(1),
            );
        }
    }
    topology
}

/// `0-3,8`
fn members(list: &str) -> std::vec::Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

#[test]
fn shared_caches_are_divided_among_cores() {
    let topology = decode(|path| {
        let text = match path.trim_start_matches("cpu0/").trim_start_matches("cache/index") {
            "topology/core_siblings_list" | "2/shared_cpu_list" => "0-1,4-5\n",
            "topology/thread_siblings_list"
            | "cpu4/topology/thread_siblings_list"
            | "0/shared_cpu_list" => "0,4\n",
            "cpu1/topology/thread_siblings_list" | "cpu5/topology/thread_siblings_list" => "1,5\n",
            "0/type" | "2/type" => "Data\n",
            "1/type" => "Instruction\n",
            "0/level" | "1/level" => "1\n",
            "2/level" => "3\n",
            "0/size" => "48K\n",
            "1/size" | "2/size" => "4096K\n",
            _ => return None,
        };
        Some(text.into())
    });
    assert_eq!(
        (topology.cores, [1, 2, 3].map(|level| topology.cache_per_core(level))),
        (Some(2), [Some(48 << 10), None, Some(2 << 20)])
    );
    assert_eq!(decode(|_| None), Topology::default());
}
