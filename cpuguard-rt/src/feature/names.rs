//! Lists of names without a pointer per name, which would each cost a relocation.

use crate::text::split;

pub struct Names {
    pub(super) text: &'static [u8],
    /// Where each name starts, then where the last one ends.
    pub(super) bounds: &'static [u16],
}

macro_rules! names {
    ($($name:literal)*) => {{
        const LENGTHS: &[usize] = &[0, $($name.len()),*];
        const BOUNDS: [u16; LENGTHS.len()] = $crate::feature::names::running_totals(LENGTHS);
        $crate::feature::names::Names { text: concat!($($name),*).as_bytes(), bounds: &BOUNDS }
    }};
}
pub(super) use names;

pub(super) const fn running_totals<const N: usize>(lengths: &[usize]) -> [u16; N] {
    let (mut totals, mut at) = ([0; N], 1);
    while at < N {
        totals[at] = totals[at - 1] + lengths[at] as u16;
        at += 1;
    }
    totals
}

impl Names {
    pub const fn count(&self) -> usize {
        self.bounds.len().saturating_sub(1)
    }

    /// The name at `index`, or nothing past the end.
    #[inline(always)]
    pub const fn get(&self, index: usize) -> &'static [u8] {
        name_at(self.text, self.bounds, index)
    }

    pub fn str(&self, index: usize) -> &'static str {
        core::str::from_utf8(self.get(index)).unwrap_or_default()
    }

    #[inline(always)]
    pub const fn find(&self, word: &[u8]) -> Option<usize> {
        position(self.text, self.bounds, word)
    }

    /// The name that `word` is most like, and how many edits away it is.
    pub const fn nearest(&self, word: &[u8]) -> (&'static [u8], usize) {
        let (mut best, mut index): ((&[u8], usize), usize) = ((&[], usize::MAX), 0);
        while index < self.count() {
            let distance = edit_distance(word, self.get(index));
            if distance < best.1 {
                best = (self.get(index), distance);
            }
            index += 1;
        }
        best
    }
}

// These take the parts of a `Names`, so that no table's address, and so no relocation, is needed.

#[inline(never)]
const fn name_at(text: &'static [u8], bounds: &[u16], index: usize) -> &'static [u8] {
    match bounds.split_at_checked(index) {
        Some((_, [start, end, ..])) => split(split(text, *end as usize).0, *start as usize).1,
        _ => &[],
    }
}

#[inline(never)]
const fn position(text: &'static [u8], bounds: &[u16], word: &[u8]) -> Option<usize> {
    let [initial, ..] = word else { return None };
    let initial = initial.to_ascii_lowercase();
    let mut index = 0;
    while index < bounds.len() {
        // Constants are interpreted slowly, so most names are dismissed by their first letter.
        let start = bounds[index] as usize;
        if start < text.len()
            && text[start] == initial
            && spells(word, name_at(text, bounds, index))
        {
            return Some(index);
        }
        index += 1;
    }
    None
}

/// Letter case and punctuation vary between rustc, GCC and Linux: `sse4.1`, `SSE4_1`, `sse41`.
pub const fn spells(mut word: &[u8], mut name: &[u8]) -> bool {
    loop {
        match (word, name) {
            ([b'-' | b'_' | b'.', rest @ ..], [_, ..]) => word = rest,
            (_, [b'-' | b'_' | b'.', rest @ ..]) => name = rest,
            ([a, word_rest @ ..], [b, name_rest @ ..]) if a.to_ascii_lowercase() == *b => {
                (word, name) = (word_rest, name_rest);
            }
            _ => return word.is_empty() && name.is_empty(),
        }
    }
}

/// Insertions, deletions, substitutions and swaps of neighbours, over the first 31 bytes.
pub const fn edit_distance(word: &[u8], name: &[u8]) -> usize {
    const WIDTH: usize = 32;
    const fn least(a: usize, b: usize) -> usize {
        if a < b { a } else { b }
    }
    let (word, name) = (split(word, WIDTH - 1).0, split(name, WIDTH - 1).0);
    let mut cost = [[0; WIDTH]; WIDTH];
    let mut i = 0;
    while i <= word.len() {
        let mut j = 0;
        while j <= name.len() {
            cost[i][j] = i + j;
            if i > 0 && j > 0 {
                let differs = !word[i - 1].eq_ignore_ascii_case(&name[j - 1]) as usize;
                let gap = least(cost[i - 1][j], cost[i][j - 1]) + 1;
                cost[i][j] = least(gap, cost[i - 1][j - 1] + differs);
            }
            if i > 1 && j > 1 && word[i - 1] == name[j - 2] && word[i - 2] == name[j - 1] {
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
            }
            j += 1;
        }
        i += 1;
    }
    cost[word.len()][name.len()]
}
