//! Instructions, in terms that do not depend on the architecture.

mod aarch64;
mod x86;

use std::ops::Range;

use cpuguard_rt::{Arch, Set};

use super::image::Image;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    Call,
    Jump,
    Branch,
    Return,
    /// A trap.
    Stop,
    /// Not an instruction that the decoder knows.
    Invalid,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// Where it goes, or the address that it takes or accesses. Zero if that is not known.
    pub target: u64,
    pub features: Set,
    /// Any code that is compiled for a feature holds these: moves, zeroing and atomics.
    pub is_ordinary: bool,
    pub is_padding: bool,
    /// It asks the CPU what it has.
    pub is_probe: bool,
    pub effect: Effect,
}

/// What an instruction does to data. Only a detailed decoding is sure to fill it in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// Registers, one bit each.
    pub reads: u64,
    pub writes: u64,
    pub load: Option<Place>,
    pub store: Option<Place>,
    pub size: u8,
    /// For a call: what its first few arguments point to.
    pub arguments: [Option<Place>; 4],
    /// The conditions under which the flags that it sets test a flag or a small enum.
    pub tests: u8,
    /// The condition of a branch or a conditional move.
    pub condition: u8,
}

pub const FLAGS: u64 = 1 << 63;
pub const EQUALITY: u8 = 1;
pub const SIGN: u8 = 2;
pub const ORDER: u8 = 4;
/// Enums of CPU tiers have no more variants than this.
const SMALL: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// An address, or a small number.
    Global(u64),
    Stack(u64),
    Elsewhere,
}

/// What each general register is known to hold.
#[derive(Clone, Copy, Default)]
pub struct Values {
    numbers: [u64; 32],
    known: u32,
    on_stack: u32,
}

impl Values {
    fn get(&self, register: usize) -> Option<Place> {
        let place = if self.on_stack >> register & 1 != 0 { Place::Stack } else { Place::Global };
        (self.known >> register & 1 != 0).then(|| place(self.numbers[register]))
    }

    fn set(&mut self, register: usize, value: Option<Place>) {
        self.known &= !(1 << register);
        if let Some(place @ (Place::Global(number) | Place::Stack(number))) = value {
            self.numbers[register] = number;
            self.known |= 1 << register;
            self.on_stack = self.on_stack & !(1 << register)
                | u32::from(matches!(place, Place::Stack(_))) << register;
        }
    }
}

impl Place {
    fn plus(self, offset: u64) -> Place {
        match self {
            Place::Global(address) => Place::Global(address.wrapping_add(offset)),
            Place::Stack(address) => Place::Stack(address.wrapping_add(offset)),
            Place::Elsewhere => Place::Elsewhere,
        }
    }

    fn global(self) -> Option<u64> {
        if let Place::Global(address) = self { Some(address) } else { None }
    }
}

trait Decoder {
    fn decode(&mut self, address: u64, values: &mut Values) -> Instruction;
}

/// The registers that hold a call's result.
pub fn result_registers(arch: Arch) -> u64 {
    if arch.is_x86() { 0b101 } else { 0b11 }
}

/// One instruction, and how it is written.
pub fn describe(image: &Image, address: u64) -> (Instruction, String) {
    if image.arch.is_x86() {
        x86::describe(image, address)
    } else {
        aarch64::describe(image, address)
    }
}

/// Visits each instruction that can be reached from the start of `range` without leaving it.
///
/// With `is_whole`, the range is known to be one function. The targets of its jump tables and its
/// landing pads are then found too, as the gaps that hold valid code.
pub fn follow(
    image: &Image,
    range: Range<u64>,
    is_whole: bool,
    is_detailed: bool,
    visit: impl FnMut(&Instruction),
) {
    let bytes = image.bytes(range.start);
    let bytes = &bytes[..bytes.len().min((range.end - range.start) as usize)];
    let walk = Walk {
        start: range.start,
        length: bytes.len(),
        is_whole,
        seen: Vec::new(),
        data: Vec::new(),
    };
    match (image.arch.is_x86(), is_detailed) {
        (true, true) => walk.run(x86::Decoder::<true>::new(image, range.start, bytes), visit),
        (true, false) => walk.run(x86::Decoder::<false>::new(image, range.start, bytes), visit),
        (false, _) => walk.run(aarch64::Decoder { image, start: range.start, bytes }, visit),
    }
}

struct Walk {
    start: u64,
    length: usize,
    is_whole: bool,
    /// For each byte. It grows as it is needed, since a range may reach far past its function.
    seen: Vec<bool>,
    /// Offsets that the code reads as data.
    data: Vec<usize>,
}

impl Walk {
    fn offset(&self, address: u64) -> Option<usize> {
        Some(address.wrapping_sub(self.start) as usize).filter(|&offset| offset < self.length)
    }

    fn is_new(&self, offset: usize) -> bool {
        offset < self.length && self.seen.get(offset) != Some(&true)
    }

    fn mark(&mut self, offset: usize, length: usize) {
        if self.seen.len() < offset + length {
            self.seen.resize(
                (offset + length + 512).max(if self.is_whole { self.length } else { 0 }),
                false,
            );
        }
        self.seen[offset..offset + length].fill(true);
    }

    fn run(mut self, mut decoder: impl Decoder, mut visit: impl FnMut(&Instruction)) {
        const FARTHEST_JUMP: usize = 1 << 16;
        let (mut pending, mut saved, mut values) =
            (vec![(0, false)], Vec::new(), Values::default());
        let (mut has_hidden_targets, mut gap, mut at_last_table) = (false, 0, Values::default());
        loop {
            let mut offset = match pending.pop() {
                Some((offset, has_values)) => {
                    if has_values {
                        values = saved.pop().unwrap_or_default();
                    } else {
                        values.known = 0;
                    }
                    offset
                }
                None if has_hidden_targets && self.is_whole => {
                    let Some(offset) = self.next_gap(&mut gap, &mut decoder) else { return };
                    values = at_last_table;
                    offset
                }
                None => return,
            };
            let mut follows_call = false;
            while self.is_new(offset) {
                let instruction = decoder.decode(self.start + offset as u64, &mut values);
                // Without bounds, padding after a call is the sign of one that never returns.
                if instruction.flow == Flow::Invalid
                    || follows_call && instruction.is_padding && !self.is_whole
                {
                    break;
                }
                self.mark(offset, instruction.length.into());
                visit(&instruction);
                let inside = self
                    .offset(instruction.target)
                    .filter(|&target| self.is_whole || target.abs_diff(offset) < FARTHEST_JUMP);
                match (instruction.flow, inside) {
                    (Flow::Branch | Flow::Jump, Some(target)) if self.is_new(target) => {
                        pending.push((target, values.known != 0));
                        saved.extend((values.known != 0).then_some(values));
                    }
                    (Flow::Next, Some(target)) if target > 0 => self.data.push(target),
                    (Flow::Jump, None) if instruction.target == 0 => {
                        (has_hidden_targets, at_last_table) = (true, values)
                    }
                    (Flow::Call, _) => has_hidden_targets = true,
                    _ => {}
                }
                if matches!(instruction.flow, Flow::Jump | Flow::Return | Flow::Stop) {
                    break;
                }
                (offset, follows_call) =
                    (offset + usize::from(instruction.length), instruction.flow == Flow::Call);
            }
        }
    }

    /// The next offset from `gap` on at which valid code starts that has not been seen.
    fn next_gap(&mut self, gap: &mut usize, decoder: &mut impl Decoder) -> Option<usize> {
        if !self.data.is_sorted() {
            self.data.sort_unstable();
        }
        loop {
            *gap += self.seen.get(*gap..)?.iter().position(|seen| !seen)?;
            let (mut first, mut offset, mut values) = (None, *gap, Values::default());
            let is_code = loop {
                if !self.is_new(offset) {
                    break true;
                }
                let instruction = decoder.decode(self.start + offset as u64, &mut values);
                if instruction.flow == Flow::Invalid || self.data.binary_search(&offset).is_ok() {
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
                None => *gap += self.seen.get(*gap..)?.iter().position(|seen| *seen)?,
            }
        }
    }
}
