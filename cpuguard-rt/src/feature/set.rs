//! Sets of features, as positions in one architecture's table.

use core::ops::{BitAnd, BitOr, BitOrAssign, Sub};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// Features of one table, one bit per row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Set(pub u128);

impl Set {
    pub const EMPTY: Set = Set(0);

    pub const fn of(row: usize) -> Set {
        Set(1 << (row % 128))
    }

    pub const fn all(sets: &[Set]) -> Set {
        let (mut union, mut rest) = (Set::EMPTY, sets);
        while let [first, others @ ..] = rest {
            (union, rest) = (union.or(*first), others);
        }
        union
    }

    pub const fn or(self, other: Set) -> Set {
        Set(self.0 | other.0)
    }

    pub const fn and(self, other: Set) -> Set {
        Set(self.0 & other.0)
    }

    pub const fn minus(self, other: Set) -> Set {
        Set(self.0 & !other.0)
    }

    pub const fn when(self, condition: bool) -> Set {
        if condition { self } else { Set::EMPTY }
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub const fn contains(self, other: Set) -> bool {
        other.minus(self).is_empty()
    }

    pub const fn meets(self, other: Set) -> bool {
        !self.and(other).is_empty()
    }

    /// Removes the lowest row and returns it. Iterators cannot be used in constants.
    pub const fn pop(&mut self) -> Option<usize> {
        if self.is_empty() {
            return None;
        }
        let row = self.0.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(row)
    }

    pub fn rows(mut self) -> impl Iterator<Item = usize> + Clone {
        core::iter::from_fn(move || self.pop())
    }

    /// Each member as a set of its own.
    pub fn each(self) -> impl Iterator<Item = Set> + Clone {
        self.rows().map(Set::of)
    }
}

impl BitOr for Set {
    type Output = Set;
    fn bitor(self, other: Set) -> Set {
        self.or(other)
    }
}

impl BitOrAssign for Set {
    fn bitor_assign(&mut self, other: Set) {
        *self = self.or(other);
    }
}

impl BitAnd for Set {
    type Output = Set;
    fn bitand(self, other: Set) -> Set {
        self.and(other)
    }
}

impl Sub for Set {
    type Output = Set;
    fn sub(self, other: Set) -> Set {
        self.minus(other)
    }
}

impl FromIterator<Set> for Set {
    fn from_iter<I: IntoIterator<Item = Set>>(sets: I) -> Set {
        sets.into_iter().fold(Set::EMPTY, Set::or)
    }
}

/// A set that racing threads store with one value, and publish through a flag of their own.
pub struct SharedSet([AtomicU32; 4]);

impl Default for SharedSet {
    fn default() -> SharedSet {
        SharedSet::new()
    }
}

impl SharedSet {
    pub const fn new() -> SharedSet {
        SharedSet([const { AtomicU32::new(0) }; 4])
    }

    pub fn store(&self, Set(mut bits): Set) {
        for word in &self.0 {
            word.store(bits as u32, Relaxed);
            bits >>= 32;
        }
    }

    pub fn load(&self) -> Set {
        Set(self.0.iter().rfold(0, |bits, word| bits << 32 | u128::from(word.load(Relaxed))))
    }
}
