//! What `has!` has learnt so far.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::usable::{possible, usable};
use crate::feature::Set;

const WORDS: usize = (u128::BITS / usize::BITS) as usize;

/// Answers are kept by feature, not by call, so generic code cannot mix them up. Every value that
/// a word ever holds is true, so no order is needed among the words or between threads.
pub struct Answers {
    not_known_usable: [AtomicUsize; WORDS],
    never_usable: [AtomicUsize; WORDS],
}

#[inline(always)]
fn word(set: Set, at: usize) -> usize {
    (set.0 >> (at as u32 * usize::BITS)) as usize
}

/// For a constant set, only the words that it has bits in are loaded.
#[inline(always)]
fn meets(words: &[AtomicUsize; WORDS], set: Set) -> bool {
    (0..WORDS).any(|at| word(set, at) != 0 && words[at].load(Relaxed) & word(set, at) != 0)
}

impl Answers {
    pub const fn none() -> Answers {
        Answers {
            not_known_usable: [const { AtomicUsize::new(usize::MAX) }; WORDS],
            never_usable: [const { AtomicUsize::new(0) }; WORDS],
        }
    }

    #[inline(always)]
    pub fn surely_has(&self, wanted: Set) -> bool {
        !meets(&self.not_known_usable, wanted)
    }

    #[inline(always)]
    pub fn surely_lacks(&self, wanted: Set) -> bool {
        meets(&self.never_usable, wanted)
    }

    /// Asks the machine whether all of `wanted` is usable, and keeps what it learns.
    pub fn ask(&self, wanted: Set) -> bool {
        let (usable, possible) = (usable(wanted), possible());
        for at in 0..WORDS {
            let earlier = self.not_known_usable[at].load(Relaxed);
            self.not_known_usable[at].store(earlier & !word(usable, at), Relaxed);
            self.never_usable[at].store(!word(possible, at), Relaxed);
        }
        usable == wanted
    }
}
