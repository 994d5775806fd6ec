//! The one syntax for naming features: levels and features joined by `,`, `+` or spaces.

use super::arch::Arch;
use super::set::Set;
use super::table::Table;
use crate::text::{Text, split};

/// What a text such as `x86-64-v2+adx` names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FeatureList {
    /// Features that were named one by one.
    pub named: Set,
    /// The features of the levels that were named.
    pub levels: Set,
}

/// A word that is neither a feature nor a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnknownWord<'a>(pub &'a [u8]);

/// The next word of `text`, and the rest. The word is empty only at the end.
pub const fn next_word(mut text: &[u8]) -> (&[u8], &[u8]) {
    const fn separates(byte: u8) -> bool {
        byte == b',' || byte == b'+' || byte <= b' '
    }
    while let [first, rest @ ..] = text {
        if !separates(*first) {
            break;
        }
        text = rest;
    }
    let mut end = 0;
    while end < text.len() && !separates(text[end]) {
        end += 1;
    }
    split(text, end)
}

impl FeatureList {
    pub const EMPTY: FeatureList = FeatureList { named: Set::EMPTY, levels: Set::EMPTY };

    pub const fn parse<'a>(
        table: &Table,
        mut text: &'a [u8],
    ) -> Result<FeatureList, UnknownWord<'a>> {
        let mut list = FeatureList::EMPTY;
        while let (word @ [_, ..], rest) = next_word(text) {
            if let Some(feature) = table.feature(word) {
                list.named = list.named.or(feature);
            } else if let Some(level) = table.level(word) {
                list.levels = list.levels.or(level);
            } else {
                return Err(UnknownWord(word));
            }
            text = rest;
        }
        Ok(list)
    }

    /// Parses in a constant, where a mistake becomes a compile error.
    #[track_caller]
    pub const fn expect(arch: Arch, text: &str) -> FeatureList {
        match FeatureList::parse(arch.table(), text.as_bytes()) {
            Ok(list) => list,
            Err(word) => {
                let mut buffer = [0; UnknownWord::LONGEST_EXPLANATION];
                let mut message = Text::new(&mut buffer);
                word.explain(&[arch], &mut message);
                message.fail()
            }
        }
    }

    pub const fn or(self, other: FeatureList) -> FeatureList {
        FeatureList { named: self.named.or(other.named), levels: self.levels.or(other.levels) }
    }

    /// All that code built for this may use.
    pub const fn enabled(self, table: &Table) -> Set {
        table.close(self.named.or(self.levels))
    }

    /// What a machine must have to run code built for this.
    pub const fn enforced(self, table: &Table) -> Set {
        table.enforced(self.enabled(table), table.close(self.named))
    }
}

impl UnknownWord<'_> {
    pub const LONGEST_EXPLANATION: usize = 256;

    /// The first architecture on which the word does mean something.
    pub const fn owner(self) -> Option<Arch> {
        let mut arches: &[Arch] = &Arch::KNOWN;
        while let [arch, rest @ ..] = arches {
            if FeatureList::parse(arch.table(), self.0).is_ok() {
                return Some(*arch);
            }
            arches = rest;
        }
        None
    }

    /// Says that the word means nothing on any of `arches`, and what was probably meant.
    pub const fn explain(self, arches: &[Arch], text: &mut Text) {
        text.str("unknown feature or level `").excerpt(self.0).str("`");
        if let [arch] = arches {
            text.str(" for ").str(arch.name());
        }
        if let Some(owner) = self.owner() {
            text.str("; it belongs to ").str(owner.name());
            return;
        }
        let (mut best, mut left): ((&[u8], usize), _) = ((&[], usize::MAX), arches);
        while let [arch, rest @ ..] = left {
            let feature = arch.table().features.nearest(self.0);
            let level = arch.table().levels.nearest(self.0);
            let nearest = if level.1 < feature.1 { level } else { feature };
            if nearest.1 < best.1 {
                best = nearest;
            }
            left = rest;
        }
        if best.1 <= self.0.len().div_ceil(2) && best.1 <= 4 {
            text.str("; did you mean `").bytes(best.0).str("`?");
        } else {
            text.str("; `rustc --print target-features` lists the features");
        }
    }
}
