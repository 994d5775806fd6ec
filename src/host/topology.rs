//! Caches and cores.

#![allow(missing_docs)]

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// The data or unified cache of each level, from the first.
    pub caches: [Option<Cache>; 4],
    /// Physical cores per socket.
    pub cores: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    pub bytes: usize,
    /// The physical cores that share it.
    pub cores: usize,
}

impl Topology {
    /// Systems report zeros for what they do not know.
    pub fn add_cache(&mut self, level: usize, bytes: usize, cores: usize) {
        if let Some(cache) = self.caches.get_mut(level.wrapping_sub(1)).filter(|_| bytes > 0) {
            *cache = Some(Cache { bytes, cores: cores.clamp(1, bytes) });
        }
    }

    pub fn cache_per_core(&self, level: usize) -> Option<usize> {
        self.caches.get(level.wrapping_sub(1))?.map(|cache| cache.bytes / cache.cores)
    }
}
