//! What runs have seen in one function.

use std::collections::{BTreeMap, BTreeSet};

use super::value::Value;

/// How many merges an address is followed through. After that it counts as used where it is taken.
const STAND_IN_BUDGET: usize = 32;

/// A branch on an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    /// The baseline machine does not come to it.
    Dead,
    /// It always goes to this block.
    Decided(usize),
    /// It tests a weak answer.
    Weak,
    Undecided,
    /// In one call it goes both ways, as the test of a loop does. So it keeps nothing from running.
    Mixed,
    /// The same, for two cases of a table. A detector's first call takes one, and the rest another.
    Either([usize; 2]),
}

impl Check {
    pub fn join(self, other: Check) -> Check {
        match (self, other) {
            (Check::Dead, check) | (check, Check::Dead) => check,
            (Check::Either(ways), Check::Decided(way))
            | (Check::Decided(way), Check::Either(ways))
                if ways.contains(&way) =>
            {
                Check::Either(ways)
            }
            _ if self == other => self,
            (Check::Mixed | Check::Either(_), _) | (_, Check::Mixed | Check::Either(_)) => {
                Check::Mixed
            }
            (Check::Weak, check) | (check, Check::Weak) => check,
            _ => Check::Undecided,
        }
    }
}

/// What is done with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    /// It is read from a table, and so no instruction holds it.
    Loaded,
    Compared,
    /// It is in an argument, a result or the frame, but it may be left over from something else.
    Passed,
    /// It is put in a variable, where another may yet replace it.
    Kept,
    Stored,
    Called,
}

#[derive(Clone, Default)]
pub struct Notes {
    /// Whether one of the runs started at the function, and so covers all its callers.
    pub is_general: bool,
    pub visited: Vec<bool>,
    /// By block.
    pub checks: BTreeMap<usize, Check>,
    /// The blocks that end by testing what could be a flag, and whether that is an argument.
    pub flags: BTreeMap<usize, bool>,
    /// Each address of the image, its usage and the block.
    pub usages: BTreeSet<(u64, Usage, usize)>,
    /// Addresses that a check decided against, or may have.
    pub rejected: BTreeSet<u64>,
    /// Addresses that only CPUs other than the baseline chose among.
    pub dropped: BTreeSet<u64>,
    /// The same as `rejected`, for a weak answer.
    pub weakly_rejected: BTreeSet<u64>,
    /// Addresses that a check decided for, with no branch.
    pub selected: BTreeSet<u64>,
    /// Addresses that a flag chose among, with no branch.
    pub optional: BTreeSet<u64>,
    merged: BTreeSet<(u64, u64)>,
}

impl Notes {
    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty() || !self.rejected.is_empty() || !self.weakly_rejected.is_empty()
    }

    pub fn reject(&mut self, pointer: Value, is_weak: bool) {
        if is_weak { &mut self.weakly_rejected } else { &mut self.rejected }
            .extend(pointer.image_base());
    }

    /// Two pointers become one, which the lower address stands for.
    pub fn merge(&mut self, first: Value, second: Value) {
        if let Some((first, second)) = first.image_base().zip(second.image_base()) {
            self.merged.extend((first != second).then_some((first.max(second), first.min(second))));
        }
    }

    /// The address, and those that it stands for.
    pub fn stood_for(&self, address: u64) -> Vec<u64> {
        let mut all = vec![address];
        for &(higher, lower) in self.merged.range((address, 0)..).take(STAND_IN_BUDGET) {
            all.extend(all.contains(&lower).then_some(higher));
        }
        all
    }

    /// The address, and those that stand for it.
    pub fn stand_ins(&self, address: u64) -> impl Iterator<Item = u64> {
        // The highest each time, so that few are skipped.
        let lower = |&it: &u64| self.merged.range((it, 0)..(it, it)).next_back().map(|pair| pair.1);
        std::iter::successors(Some(address), lower).take(STAND_IN_BUDGET)
    }

    pub fn add_check(&mut self, block: usize, check: Check) {
        self.checks.entry(block).and_modify(|known| *known = known.join(check)).or_insert(check);
    }

    pub fn add(&mut self, other: &Notes) {
        self.visited.resize(self.visited.len().max(other.visited.len()), false);
        self.visited.iter_mut().zip(&other.visited).for_each(|(own, other)| *own |= other);
        other.checks.iter().for_each(|(&block, &check)| self.add_check(block, check));
        self.is_general |= other.is_general;
        self.flags.extend(&other.flags);
        self.usages.extend(&other.usages);
        self.rejected.extend(&other.rejected);
        self.weakly_rejected.extend(&other.weakly_rejected);
        self.dropped.extend(&other.dropped);
        self.selected.extend(&other.selected);
        self.merged.extend(&other.merged);
        self.optional.extend(&other.optional);
    }
}
