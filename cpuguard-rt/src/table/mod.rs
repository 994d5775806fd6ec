//! What cpuguard knows about each feature: one table per architecture, one row per feature.

pub mod names;

use crate::{Set, Text};
use names::Names;

/// When a compiled-in feature is enforced.
#[derive(Clone, Copy)]
enum Class {
    /// Always: compilers emit it, or common crates skip their own check when it is compiled in.
    Used,
    /// Only when the build names it: a CPU name drags it in, and systems often withhold it.
    Incidental,
    /// Never: user space cannot see or use it, or it is no CPU feature.
    Invisible,
}

/// Where the machine reports a feature. Each detector defines its own words and gates.
#[derive(Clone, Copy)]
pub struct Probe {
    pub word: u8,
    /// Both must be set. They are the same bit for most features.
    pub bits: [u8; 2],
    pub gate: u8,
}

impl Probe {
    /// For features that nothing reports.
    pub const NONE: Probe = Probe { word: u8::MAX, bits: [0; 2], gate: 0 };

    pub const fn mask(self) -> u64 {
        1 << (self.bits[0] % 64) | 1 << (self.bits[1] % 64)
    }
}

/// An architecture's features and levels. Rows are sorted by name, so listings are too.
pub struct Table {
    /// rustc's name for each row.
    pub features: Names,
    pub probes: &'static [Probe],
    /// Named sets of features, in ascending order.
    pub levels: Names,
    pub level_sets: &'static [Set],
    pub incidental: Set,
    pub invisible: Set,
    /// Incidental features without which a level could not be told from the one before.
    level_markers: Set,
    aliases: Names,
    alias_rows: &'static [u8],
    level_aliases: Names,
    level_alias_rows: &'static [u8],
    /// Pairs of a row and a row that it implies.
    implications: &'static [[u8; 2]],
}

/// Declares `TABLE`, and a constant for each feature and level.
macro_rules! table {
    (
        features {
            $($id:ident $name:literal $($alias:literal)*, $class:ident, $probe:expr
                $(=> $($implied:ident)+)?;)*
        }
        levels { $($level:ident $level_name:literal $($level_alias:literal)* = $($member:ident)*;)* }
        level_markers { $($marker:ident)* }
    ) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Row { $($id),* }
        #[allow(dead_code, non_camel_case_types, clippy::upper_case_acronyms)]
        enum Level { $($level),* }
        $(pub const $id: Set = Set(1 << Row::$id as u8);)*
        $(pub const $level: Set = Set(0 $(| $member.0)*);)*

        pub static TABLE: Table = {
            use super::{Class, names::names};
            const CLASSES: &[Class] = &[$(Class::$class),*];
            Table {
                features: names!($($name)*),
                probes: &[$($probe),*],
                levels: names!($($level_name)*),
                level_sets: &[$($level),*],
                incidental: Class::Incidental.members(CLASSES),
                invisible: Class::Invisible.members(CLASSES),
                level_markers: Set(0 $(| $marker.0)*),
                aliases: names!($($($alias)*)*),
                alias_rows: &[$($((Row::$id as u8, $alias).0,)*)*],
                level_aliases: names!($($($level_alias)*)*),
                level_alias_rows: &[$($((Level::$level as u8, $level_alias).0,)*)*],
                implications: &[$($($([Row::$id as u8, Row::$implied as u8],)+)?)*],
            }
        };
    };
}

pub mod aarch64;
pub mod powerpc;
pub mod riscv;
pub mod x86;

/// For architectures that cpuguard cannot check.
pub static EMPTY: Table = Table {
    features: names::names!(),
    probes: &[],
    levels: names::names!(),
    level_sets: &[],
    incidental: Set::EMPTY,
    invisible: Set::EMPTY,
    level_markers: Set::EMPTY,
    aliases: names::names!(),
    alias_rows: &[],
    level_aliases: names::names!(),
    level_alias_rows: &[],
    implications: &[],
};

impl Class {
    const fn members(self, rows: &[Class]) -> Set {
        let (mut members, mut row) = (0, 0);
        while row < rows.len() {
            members |= ((rows[row] as u8 == self as u8) as u128) << row;
            row += 1;
        }
        Set(members)
    }
}

impl Table {
    pub const fn all(&self) -> Set {
        Set(Set::of(self.probes.len()).0 - 1)
    }

    /// What every machine of the architecture has.
    pub const fn lowest_level(&self) -> Set {
        if let [lowest, ..] = self.level_sets { *lowest } else { Set::EMPTY }
    }

    /// The feature that `word` spells, in any known spelling.
    pub const fn feature(&self, word: &[u8]) -> Option<Set> {
        match look_up(word, &self.features, &self.aliases, self.alias_rows) {
            Some(row) => Some(Set::of(row)),
            None => None,
        }
    }

    /// The features of the level that `word` spells.
    pub const fn level(&self, word: &[u8]) -> Option<Set> {
        match look_up(word, &self.levels, &self.level_aliases, self.level_alias_rows) {
            Some(row) if row < self.level_sets.len() => Some(self.level_sets[row]),
            _ => None,
        }
    }

    /// `set` and all that it implies.
    #[inline(never)]
    pub const fn close(&self, mut set: Set) -> Set {
        loop {
            let (before, mut rest) = (set, self.implications);
            while let [[row, implied], others @ ..] = rest {
                if set.meets(Set::of(*row as usize)) {
                    set = set.or(Set::of(*implied as usize));
                }
                rest = others;
            }
            if set.0 == before.0 {
                return set;
            }
        }
    }

    /// `set` and all that implies any of it.
    pub fn dependants(&self, mut set: Set) -> Set {
        loop {
            let before = set;
            for &[row, implied] in self.implications {
                set |= Set::of(row.into()).when(set.meets(Set::of(implied.into())));
            }
            if set == before {
                return set;
            }
        }
    }

    /// Those of a build's `enabled` features that a machine must have, given those it `named`.
    pub const fn enforced(&self, enabled: Set, named: Set) -> Set {
        enabled.minus(self.incidental).or(named).minus(self.invisible)
    }

    /// The position in `levels` of the highest level that `set` reaches.
    pub const fn level_of(&self, set: Set) -> Option<usize> {
        let excused = self.incidental.minus(self.level_markers).or(self.invisible);
        let mut rest = self.level_sets;
        while let [lower @ .., highest] = rest {
            if set.or(excused).contains(*highest) {
                return Some(lower.len());
            }
            rest = lower;
        }
        None
    }

    pub fn names(&self, set: Set) -> impl Iterator<Item = &'static str> + Clone {
        set.rows().map(|row| self.features.str(row))
    }

    #[inline(never)]
    pub const fn write(&self, mut set: Set, separator: &str, text: &mut Text) {
        while let Some(row) = set.pop() {
            text.bytes(self.features.get(row)).str(if set.is_empty() { "" } else { separator });
        }
    }

    /// Writes the level of `enabled`, then those of `enforced` that exceed it: `x86-64-v2+adx`.
    pub const fn write_as_level(&self, enabled: Set, mut enforced: Set, text: &mut Text) {
        if let Some(level) = self.level_of(enabled) {
            enforced = enforced.minus(self.level_sets[level]);
            text.bytes(self.levels.get(level)).str(if enforced.is_empty() { "" } else { "+" });
        }
        self.write(enforced, "+", text);
    }
}

#[inline(always)]
const fn look_up(word: &[u8], names: &Names, aliases: &Names, rows: &[u8]) -> Option<usize> {
    match names.find(word) {
        None => match aliases.find(word) {
            Some(alias) if alias < rows.len() => Some(rows[alias] as usize),
            _ => None,
        },
        found => found,
    }
}
