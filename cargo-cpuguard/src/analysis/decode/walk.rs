//! Follows the code of one function, so that data within it is not read as instructions.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use cpuguard_rt::Set;

use super::instruction::{Decoder, Flow, Instruction, Numbers};
use crate::binary::image::Image;

/// How far a function whose end is not known may jump within itself. Beyond, another one starts.
const JUMP_BUDGET: usize = 1 << 16;
/// The entries of its jump table that are read.
const CASE_BUDGET: usize = 1024;

pub struct Walk<'a> {
    image: &'a Image<'a>,
    start: u64,
    length: usize,
    is_whole: bool,
    /// A gap that seems to use any of these holds data.
    signs_of_data: Set,
    /// For each byte. It grows as it is needed, since a range may reach far past its function.
    seen: Vec<u8>,
    /// Offsets that the code reads as data.
    data: BTreeSet<usize>,
    /// Offsets that a jump table may lead to, if the end of the function is not known.
    cases: BTreeSet<usize>,
}

impl<'a> Walk<'a> {
    pub fn new(
        image: &'a Image,
        start: u64,
        length: usize,
        is_whole: bool,
        signs_of_data: Set,
    ) -> Walk<'a> {
        let (seen, data, cases) = Default::default();
        Walk { image, start, length, is_whole, signs_of_data, seen, data, cases }
    }

    fn offset(&self, address: u64) -> Option<usize> {
        Some(address.wrapping_sub(self.start) as usize).filter(|&offset| offset < self.length)
    }

    fn is_new(&self, offset: usize) -> bool {
        offset < self.length && self.seen.get(offset).is_none_or(|&seen| seen == 0)
    }

    fn mark(&mut self, offset: usize, length: usize) {
        if self.seen.len() < offset + 16 {
            self.seen
                .resize((offset + 512).max(if self.is_whole { self.length + 16 } else { 0 }), 0);
        }
        // A fixed width spares a call to `memset` for each instruction.
        let marks = self.seen[offset..].first_chunk_mut::<16>().expect("it was just grown");
        *marks = (u128::from_le_bytes(*marks) | ((1 << (8 * length)) - 1)).to_le_bytes();
    }

    /// Lowest address first. Calls that never return lie at the end, and what seems to follow one
    /// is then reached by its real way first, with the right numbers.
    pub fn run(mut self, mut decoder: impl Decoder, mut visit: impl FnMut(&Instruction)) {
        // Each entry is an offset, and a position in `saved` if any value is known.
        let (mut pending, mut saved) = (BinaryHeap::from([Reverse((0, None))]), Vec::new());
        let (mut numbers, mut at_last_table) = (Numbers::default(), Numbers::default());
        let (mut has_hidden_targets, mut gap, mut table) = (false, 0, 0);
        loop {
            let mut offset = match pending.pop() {
                Some(Reverse((offset, _))) if !self.is_new(offset) => continue,
                Some(Reverse((offset, position))) => {
                    numbers.known = 0;
                    position.into_iter().for_each(|position: usize| numbers = saved[position]);
                    offset
                }
                None if has_hidden_targets && self.is_whole => {
                    let Some(offset) = self.next_gap(&mut gap, &mut decoder) else { return };
                    numbers = at_last_table;
                    offset
                }
                None => match self.next_case(&mut decoder) {
                    Some(offset) => offset,
                    None => return,
                },
            };
            let (mut follows_call, mut may_be_data) = (false, false);
            while self.is_new(offset) {
                let mut instruction = decoder.decode(self.start + offset as u64, &mut numbers);
                // Without bounds, padding after a call is the sign of one that never returns.
                if follows_call && instruction.is_padding && !self.is_whole {
                    break;
                }
                // A constant may lie after a call that never returns.
                may_be_data |= follows_call && self.data.contains(&offset);
                if instruction.flow == Flow::Invalid {
                    if instruction.features.is_empty() || may_be_data {
                        break;
                    }
                    instruction.flow = Flow::Stop;
                }
                self.mark(offset, instruction.length.into());
                visit(&instruction);
                if instruction.literal != 0 {
                    self.data.insert(offset.wrapping_add_signed(instruction.literal as isize));
                }
                let inside = self
                    .offset(instruction.target)
                    .filter(|&target| self.is_whole || target.abs_diff(offset) < JUMP_BUDGET);
                (offset, follows_call) =
                    (offset + usize::from(instruction.length), instruction.flow == Flow::Call);
                match (instruction.flow, inside) {
                    (Flow::Branch | Flow::Jump, Some(target)) if self.is_new(target) => {
                        pending
                            .push(Reverse((target, (numbers.known != 0).then_some(saved.len()))));
                        saved.extend((numbers.known != 0).then_some(numbers));
                    }
                    (Flow::Next, Some(target)) if target > 0 => _ = self.data.insert(target),
                    (Flow::Next, None) if instruction.target != 0 => table = instruction.target,
                    (Flow::Jump, None) if instruction.target == 0 => {
                        self.read_table(table);
                        (has_hidden_targets, at_last_table) = (true, numbers)
                    }
                    // Go has no landing pads, and its assembly keeps code that nothing leads to.
                    (Flow::Call, _) => has_hidden_targets |= !self.image.is_go,
                    _ => {}
                }
                let is_target =
                    follows_call && pending.peek().is_some_and(|next| next.0.0 == offset);
                if is_target || matches!(instruction.flow, Flow::Jump | Flow::Return | Flow::Stop) {
                    break;
                }
            }
        }
    }

    /// x86-64's position-independent code has tables of offsets from their own start.
    fn read_table(&mut self, table: u64) {
        let entries = if self.is_whole { &[] } else { self.image.bytes(table).as_chunks().0 };
        let target = |entry: &[u8; 4]| table.wrapping_add_signed(i32::from_le_bytes(*entry).into());
        let offsets = entries.iter().take(CASE_BUDGET).map_while(|it| self.offset(target(it)));
        self.cases.extend(Vec::from_iter(offsets));
    }

    /// The table's end is not known either. A real case starts right after code that has been seen.
    fn next_case(&mut self, decoder: &mut impl Decoder) -> Option<usize> {
        const MOST_PADDING: usize = 32;
        while let Some(case) = self.cases.pop_first() {
            let last = (case.saturating_sub(MOST_PADDING)..=case).rfind(|&it| !self.is_new(it));
            let mut offset = last.map_or(usize::MAX, |last| last + 1);
            while offset < case {
                let padding = decoder.decode(self.start + offset as u64, &mut Numbers::default());
                offset = if padding.is_padding {
                    offset + usize::from(padding.length)
                } else {
                    usize::MAX
                };
            }
            if offset == case {
                return Some(case);
            }
        }
        None
    }

    /// The next offset from `gap` on at which valid code starts that has not been seen.
    fn next_gap(&mut self, gap: &mut usize, decoder: &mut impl Decoder) -> Option<usize> {
        loop {
            *gap += self.seen.get(*gap..self.length)?.iter().position(|&seen| seen == 0)?;
            let (mut first, mut offset, mut numbers) = (None, *gap, Numbers::default());
            let is_code = loop {
                if !self.is_new(offset) {
                    break true;
                }
                let instruction = decoder.decode(self.start + offset as u64, &mut numbers);
                if instruction.flow == Flow::Invalid
                    || instruction.features.meets(self.signs_of_data)
                    || self.data.contains(&offset)
                {
                    break false;
                }
                first = first.or((!instruction.is_padding).then_some(offset));
                offset += usize::from(instruction.length);
                if first.is_some()
                    && matches!(instruction.flow, Flow::Jump | Flow::Return | Flow::Stop)
                {
                    break true;
                }
            };
            match first.filter(|_| is_code) {
                Some(first) => {
                    *gap = first;
                    return Some(first);
                }
                // All up to the next known code is padding or data.
                None => *gap += self.seen.get(*gap..)?.iter().position(|&seen| seen != 0)?,
            }
        }
    }
}
