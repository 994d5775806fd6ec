//! The shape of a table, and what follows from its rows.

use super::names::{self, Names};
use super::probe::Probe;
use super::set::Set;
use crate::text::Text;

/// When a compiled-in feature is enforced.
#[derive(Clone, Copy)]
pub(super) enum Class {
    /// Always: compilers emit it, or common crates skip their own check when it is compiled in.
    Used = 1,
    /// Unless only rustc's CPU name brings it in: it takes intrinsics or assembly to use it.
    Intrinsic = 2,
    /// Only when the build names it: a CPU name drags it in, and systems often withhold it.
    Incidental = 4,
    /// Never: user space cannot see or use it, or it is no CPU feature.
    Invisible = 8,
}

/// What else a row can say of its feature, after `is`.
#[derive(Clone, Copy)]
pub(super) enum Quality {
    /// Compilers use it by themselves to make code faster.
    Fast = 16,
    /// Chip makers license it separately, so a core's name does not promise it.
    Crypto = 32,
    /// Incidental, but a level could not be told from the one before without it.
    Marker = 64,
    AmdOnly = 128,
    IntelOnly = 256,
    /// 32-bit code never uses it, or has it whatever CPUID says.
    LongModeOnly = 512,
    /// Linux lets a process use it only once it has asked.
    OnRequest = 1024,
    /// `/proc/cpuinfo` leaves it out, whatever the CPU has.
    Unlisted = 2048,
}

/// An architecture's features and levels. Rows are sorted by name, so listings are too.
pub struct Table {
    /// rustc's name for each row.
    pub features: Names,
    pub probes: &'static [Probe],
    /// Named sets of features, in ascending order.
    pub levels: Names,
    pub level_sets: &'static [Set],
    pub intrinsic: Set,
    pub incidental: Set,
    pub invisible: Set,
    pub fast: Set,
    pub crypto: Set,
    pub(super) level_markers: Set,
    pub(super) aliases: Names,
    pub(super) alias_rows: &'static [u8],
    pub(super) level_aliases: Names,
    pub(super) level_alias_rows: &'static [u8],
    /// Pairs of a row and a row that it implies.
    pub(super) implications: &'static [[u8; 2]],
    /// The C compiler's predefined macros, where they do not follow from the feature's name.
    pub c_macros: &'static [(Set, &'static str)],
}

/// Declares `TABLE`, a constant for each feature and level, and one for each optional column.
///
/// A row has a constant's name, rustc's name, other spellings, a [`Class`], a [`Probe`], and after
/// `=>` what the feature implies. These columns may follow:
///
/// | Column | Holds |
/// |---|---|
/// | `is` | Each [`Quality`] of the feature |
/// | `linux` | The names in `/proc/cpuinfo` of a probe's two bits |
/// | `apple` | The `hw.optional.arm.FEAT_` keys that must all be set |
/// | `windows` | The `PF_ARM_` numbers of `winnt.h` that must all be set |
/// | `c` | The C compiler's macro, if it is irregular |
/// | `decoded` | The audit's disassembler's names for the instructions that need it |
macro_rules! table {
    (
        features {
            $($id:ident $name:literal $($alias:literal)*, $class:ident, $probe:expr
                $(=> $($implied:ident)+)?
                $(, is $($quality:ident)+)?
                $(, linux $($linux:literal)+)?
                $(, apple $($apple:literal)+)?
                $(, windows $($windows:literal)+)?
                $(, c $c:literal)?
                $(, decoded $($decoded:literal)+)?;)*
        }
        levels { $($level:ident $level_name:literal $($level_alias:literal)* = $($member:ident)*;)* }
    ) => {
        use super::set::Set;
        use super::table::{Class, Quality, Table, rows_with};

        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Row { $($id),* }
        #[allow(dead_code, non_camel_case_types, clippy::upper_case_acronyms)]
        enum Level { $($level),* }
        $(pub const $id: Set = Set(1 << Row::$id as u8);)*
        $(pub const $level: Set = Set(0 $(| $member.0)*);)*

        const TRAITS: &[u16] = &[$(Class::$class as u16 $($(| Quality::$quality as u16)+)?),*];
        pub const LINUX_NAMES: &[(Set, &[&str])] = &[$($(($id, &[$($linux),+]),)?)*];
        /// Each key ends in a space, and has its row at the same place in [`APPLE_ROWS`].
        pub const APPLE_KEYS: &str = concat!($($($($apple, " ",)+)?)*);
        pub const APPLE_ROWS: &[u8] = &[$($($((Row::$id as u8, $apple).0,)+)?)*];
        /// Pairs of a row and a number.
        pub const WINDOWS_NUMBERS: &[[u8; 2]] = &[$($($([Row::$id as u8, $windows],)+)?)*];
        pub const DECODED: &[(Set, &[&str])] = &[$($(($id, &[$($decoded),+]),)?)*];

        pub static TABLE: Table = Table {
            features: super::names::names!($($name)*),
            probes: &[$($probe),*],
            levels: super::names::names!($($level_name)*),
            level_sets: &[$($level),*],
            intrinsic: rows_with(Class::Intrinsic as u16, TRAITS),
            incidental: rows_with(Class::Incidental as u16, TRAITS),
            invisible: rows_with(Class::Invisible as u16, TRAITS),
            fast: rows_with(Quality::Fast as u16, TRAITS),
            crypto: rows_with(Quality::Crypto as u16, TRAITS),
            level_markers: rows_with(Quality::Marker as u16, TRAITS),
            aliases: super::names::names!($($($alias)*)*),
            alias_rows: &[$($((Row::$id as u8, $alias).0,)*)*],
            level_aliases: super::names::names!($($($level_alias)*)*),
            level_alias_rows: &[$($((Level::$level as u8, $level_alias).0,)*)*],
            implications: &[$($($([Row::$id as u8, Row::$implied as u8],)+)?)*],
            c_macros: &[$($(($id, $c),)?)*],
        };
    };
}
pub(super) use table;

/// For architectures that cpuguard cannot check.
pub static EMPTY: Table = Table {
    features: names::names!(),
    probes: &[],
    levels: names::names!(),
    level_sets: &[],
    intrinsic: Set::EMPTY,
    incidental: Set::EMPTY,
    invisible: Set::EMPTY,
    fast: Set::EMPTY,
    crypto: Set::EMPTY,
    level_markers: Set::EMPTY,
    aliases: names::names!(),
    alias_rows: &[],
    level_aliases: names::names!(),
    level_alias_rows: &[],
    implications: &[],
    c_macros: &[],
};

/// The rows that have a [`Class`] or a [`Quality`].
pub(super) const fn rows_with(wanted: u16, mut traits: &[u16]) -> Set {
    let mut members = 0;
    while let [others @ .., last] = traits {
        members = members << 1 | (*last & wanted != 0) as u128;
        traits = others;
    }
    Set(members)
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

    /// The same for code that rustc compiles with its own flags.
    pub const fn enforced_for_rust(&self, enabled: Set, named: Set) -> Set {
        self.enforced(enabled.minus(self.intrinsic), named)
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
