//! Architectures with no instruction of their own for these answers.

use std::sync::LazyLock;
use std::time::Instant;

use cpuguard_rt::Set;

pub use super::os::topology;

pub fn scalable_vector_bytes(_usable: Set) -> Option<usize> {
    None
}

pub fn timestamp() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64
}
