//! Follows the code of one function, so that data within it is not read as instructions.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use cpuguard_rt::Set;

use super::instruction::{Decoder, Flow, Instruction, Values};

pub struct Walk {
    start: u64,
    length: usize,
    is_whole: bool,
    /// A gap that seems to use any of these holds data.
    signs_of_data: Set,
    /// For each byte. It grows as it is needed, since a range may reach far past its function.
    seen: Vec<u8>,
    /// Offsets that the code reads as data.
    data: BTreeSet<usize>,
}

impl Walk {
    pub fn new(start: u64, length: usize, is_whole: bool, signs_of_data: Set) -> Walk {
        Walk { start, length, is_whole, signs_of_data, seen: Vec::new(), data: BTreeSet::new() }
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
    /// is then reached by its real way first, with the right values.
    pub fn run(mut self, mut decoder: impl Decoder, mut visit: impl FnMut(&Instruction)) {
        const FARTHEST_JUMP: usize = 1 << 16;
        // Each entry is an offset, and a position in `saved` if any value is known.
        let (mut pending, mut saved) = (BinaryHeap::from([Reverse((0, None))]), Vec::new());
        let (mut values, mut at_last_table) = (Values::default(), Values::default());
        let (mut has_hidden_targets, mut gap) = (false, 0);
        loop {
            let mut offset = match pending.pop() {
                Some(Reverse((offset, _))) if !self.is_new(offset) => continue,
                Some(Reverse((offset, position))) => {
                    values.known = 0;
                    position.into_iter().for_each(|position: usize| values = saved[position]);
                    offset
                }
                None if has_hidden_targets && self.is_whole => {
                    let Some(offset) = self.next_gap(&mut gap, &mut decoder) else { return };
                    values = at_last_table;
                    offset
                }
                None => return,
            };
            let (mut follows_call, mut may_be_data) = (false, false);
            while self.is_new(offset) {
                let mut instruction = decoder.decode(self.start + offset as u64, &mut values);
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
                let inside = self
                    .offset(instruction.target)
                    .filter(|&target| self.is_whole || target.abs_diff(offset) < FARTHEST_JUMP);
                (offset, follows_call) =
                    (offset + usize::from(instruction.length), instruction.flow == Flow::Call);
                match (instruction.flow, inside) {
                    (Flow::Branch | Flow::Jump, Some(target)) if self.is_new(target) => {
                        pending.push(Reverse((target, (values.known != 0).then_some(saved.len()))));
                        saved.extend((values.known != 0).then_some(values));
                    }
                    (Flow::Next, Some(target)) if target > 0 => _ = self.data.insert(target),
                    (Flow::Jump, None) if instruction.target == 0 => {
                        (has_hidden_targets, at_last_table) = (true, values)
                    }
                    (Flow::Call, _) => has_hidden_targets = true,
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

    /// The next offset from `gap` on at which valid code starts that has not been seen.
    fn next_gap(&mut self, gap: &mut usize, decoder: &mut impl Decoder) -> Option<usize> {
        loop {
            *gap += self.seen.get(*gap..self.length)?.iter().position(|&seen| seen == 0)?;
            let (mut first, mut offset, mut values) = (None, *gap, Values::default());
            let is_code = loop {
                if !self.is_new(offset) {
                    break true;
                }
                let instruction = decoder.decode(self.start + offset as u64, &mut values);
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
