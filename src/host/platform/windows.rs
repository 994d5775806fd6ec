//! Windows, for the processor group that the thread runs in.

use std::vec;

use crate::host::topology::Topology;

const RELATION_CORE: u32 = 0;
const RELATION_CACHE: u32 = 2;
const CACHE_INSTRUCTION: u32 = 1;

/// `SYSTEM_LOGICAL_PROCESSOR_INFORMATION`, with its union read as a cache.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Relation {
    processors: usize,
    relationship: u32,
    cache: Cache,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct Cache {
    level: u8,
    size: u32,
    kind: u32,
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetLogicalProcessorInformation(relations: *mut Relation, bytes: &mut u32) -> i32;
}

pub fn vendor() -> Option<&'static str> {
    None
}

pub fn topology() -> Topology {
    // A group has at most 64 processors, each in a few relations.
    let mut relations = vec![Relation::default(); 1024];
    let mut bytes = size_of_val(&relations[..]) as u32;
    // SAFETY: the size is the buffer's.
    let is_filled =
        unsafe { GetLogicalProcessorInformation(relations.as_mut_ptr(), &mut bytes) } != 0;
    relations.truncate(if is_filled { bytes as usize / size_of::<Relation>() } else { 0 });
    let cores_in = |processors: usize| {
        relations
            .iter()
            .filter(|core| core.relationship == RELATION_CORE && core.processors & processors != 0)
            .count()
    };
    let mut topology = Topology {
        cores: Some(cores_in(usize::MAX)).filter(|&cores| cores > 0),
        ..Topology::default()
    };
    for Relation { processors, cache, .. } in relations
        .iter()
        .filter(|cache| cache.relationship == RELATION_CACHE && cache.processors & 1 != 0)
    {
        if cache.kind != CACHE_INSTRUCTION {
            topology.add_cache(cache.level.into(), cache.size as usize, cores_in(*processors));
        }
    }
    topology
}
