//! What AArch64 instructions do to data.

use super::aarch64_vector;
use super::aarch64_word::{Group, Word, stored_auxiliary_key};
use super::instruction::{Flow, Instruction};
use super::step::Operand::{Address, Number, Unknown};
use super::step::Operator::*;
use super::step::{
    Condition, FLAGS, Operand, Operator, Place, Probe, Register, SCRATCH, STACK_POINTER, Step,
    Steps, further, vector,
};
use crate::binary::image::Image;

/// The first scratch register holds an address.
const LEFT: Register = SCRATCH[1];
const RIGHT: Register = SCRATCH[2];
const SPARE: Register = SCRATCH[3];

struct Translator<'a> {
    word: Word,
    /// Of the general registers that it works on.
    size: u8,
    steps: &'a mut Steps,
}

pub fn steps(image: &Image, instructions: &[Instruction]) -> Steps {
    let start = instructions.first().map_or(0, |first| first.address);
    let (bytes, mut steps) = (image.bytes(start), Steps::default());
    for it in instructions {
        let word = Word::at(bytes, it.address - start);
        let mut translator =
            Translator { word, size: if word.has(31) { 8 } else { 4 }, steps: &mut steps };
        match word.group() {
            _ if it.flow == Flow::Stop => {}
            Group::Control => translator.control(it),
            Group::Immediate => translator.immediate(it.address),
            Group::Registers => translator.registers(),
            Group::Memory if it.is_probe => match stored_auxiliary_key(bytes, it.address - start) {
                Some(key) => {
                    translator.steps.push(Step::Ask(Probe::Auxiliary(translator.output(), key)));
                    translator.memory(it.address);
                }
                None => translator.steps.push(Step::Ask(Probe::HasLse(translator.output()))),
            },
            Group::Memory => translator.memory(it.address),
            Group::Vector => aarch64_vector::translate(
                word,
                translator.input(5),
                translator.output(),
                translator.steps,
            ),
            // SVE and SME may write any of these.
            Group::Other => {
                translator.steps.copy(translator.output(), Unknown, 8);
                translator.steps.copy(FLAGS, Unknown, 1);
                translator.steps.fill(vector(word.register(0)), Unknown, 16);
            }
        }
        steps.end_instruction();
    }
    steps
}

fn ones(count: u64) -> u64 {
    u64::MAX.checked_shr(64 - count as u32).unwrap_or(0)
}

/// The Arm ARM's `DecodeBitMasks`.
fn bit_pattern(word: Word) -> u64 {
    let (rotation, last) = (word.field(16, 6), word.field(10, 6));
    let width = 1 << (word.field(22, 1) << 6 | !last & 63).checked_ilog2().unwrap_or(0);
    let element = ones((last & (width - 1)) + 1);
    let repeated = (0..64 / width).fold(0, |all, at| all | element << (at * width));
    repeated.rotate_right(rotation as u32)
}

impl Translator<'_> {
    fn input(&self, low: u32) -> Operand {
        match self.word.register(low) as Register {
            STACK_POINTER => Number(0),
            register => Operand::Register(register),
        }
    }

    fn input_or_stack(&self) -> Operand {
        Operand::Register(self.word.register(5) as Register)
    }

    fn output_at(&self, low: u32) -> Register {
        match self.word.register(low) as Register {
            STACK_POINTER => SPARE,
            register => register,
        }
    }

    fn output(&self) -> Register {
        self.output_at(0)
    }

    fn holds(&mut self, to: Register, code: u64) {
        use Condition::*;
        let all = [Equal, NotBelow, Negative, Overflow, Above, NotLess, Greater, Always];
        let (condition, is_opposite) = (all[code as usize >> 1], code & 1 != 0 && code != 15);
        self.steps.push(Step::Holds { to, flags: FLAGS, condition, is_opposite });
    }

    fn control(&mut self, it: &Instruction) {
        let word = self.word;
        match it.flow {
            Flow::Branch if word.has(30) && !word.has(29) => self.holds(LEFT, word.field(0, 4)),
            Flow::Branch => {
                let (tested, position) =
                    (self.input(0), word.field(31, 1) << 5 | word.field(19, 5));
                let mask = if word.has(25) { Number(1 << position) } else { tested };
                self.steps.compute(LEFT, Test, [tested, mask], self.size);
                let (condition, is_opposite) = (Condition::Equal, word.has(24));
                self.steps.push(Step::Holds { to: LEFT, flags: LEFT, condition, is_opposite });
            }
            Flow::Call | Flow::Jump if word.has(30) => self.steps.push(Step::Go(self.input(5))),
            Flow::Call | Flow::Jump => self.steps.push(Step::Go(Address(it.target))),
            _ if word.reads_id_register() => {
                self.steps.push(Step::Ask(Probe::Other(self.output())))
            }
            _ if word.is(0xfff0_0000, 0xd530_0000) => {
                _ = self.steps.copy(self.output(), Unknown, 8)
            }
            // A system call.
            _ if word.is(0xffe0_001f, 0xd400_0001) => _ = self.steps.copy(0, Unknown, 8),
            _ => {}
        }
        if it.flow == Flow::Branch {
            self.steps.push(Step::If(LEFT));
        }
    }

    /// `may_be_stack` says what the last register number means for the result.
    fn add(&mut self, [left, right]: [Operand; 2], may_be_stack: bool) {
        let (word, size) = (self.word, self.size);
        if word.has(29) {
            let subtracted = match word.has(30) {
                true => right,
                false => self.steps.compute(LEFT, Subtract, [Number(0), right], size),
            };
            self.steps.compute(FLAGS, Compare, [left, subtracted], size);
        }
        let to = if may_be_stack && !word.has(29) { word.register(0) as u8 } else { self.output() };
        self.steps.compute(to, if word.has(30) { Subtract } else { Add }, [left, right], size);
    }

    fn logic(&mut self, to: Register, operands: [Operand; 2]) {
        let kind = self.word.field(29, 2) as usize;
        if kind == 3 {
            self.steps.compute(FLAGS, Test, operands, self.size);
        }
        match (kind, operands) {
            (1, [Number(0), from]) => self.steps.copy(to, from, self.size),
            _ => self.steps.compute(to, [And, Or, Xor, And][kind], operands, self.size),
        };
    }

    fn immediate(&mut self, address: u64) {
        let (word, size, to) = (self.word, self.size, self.output());
        if let Some(address) = word.relative_address(address) {
            self.steps.copy(to, Address(address), 8);
        } else if let Some(addend) = word.addend() {
            self.add([self.input_or_stack(), Number(addend)], true);
        } else if word.is(0x1f80_0000, 0x1200_0000) {
            let to = if word.field(29, 2) == 3 { to } else { word.register(0) as Register };
            self.logic(to, [self.input(5), Number(bit_pattern(word))]);
        } else if word.is(0x1f80_0000, 0x1280_0000) {
            let shift = 16 * word.field(21, 2);
            let number = word.field(5, 16) << shift;
            match word.field(29, 2) {
                3 => self.insert(Number(number), 0xffff << shift),
                2 => _ = self.steps.copy(to, Number(number), size),
                _ => _ = self.steps.copy(to, Number(!number), size),
            }
        } else if word.is(0x1f80_0000, 0x1300_0000) {
            self.bit_field();
        } else if word.is(0x1f80_0000, 0x1380_0000) {
            self.extract(to, [self.input(5), self.input(16)], word.field(10, 6));
        } else {
            self.steps.compute(to, Mix, [self.input(5); 2], size);
        }
    }

    fn insert(&mut self, part: Operand, mask: u64) {
        let rest = self.steps.compute(RIGHT, And, [self.input(0), Number(!mask)], self.size);
        self.steps.compute(self.output(), Or, [rest, part], self.size);
    }

    fn extract(&mut self, to: Register, [high, low]: [Operand; 2], shift: u64) -> Operand {
        let size = self.size;
        if shift == 0 {
            return self.steps.copy(to, low, size);
        }
        let rest = Number((8 * u64::from(size)).wrapping_sub(shift));
        let high = self.steps.compute(SPARE, ShiftLeft, [high, rest], size);
        let low = self.steps.compute(to, ShiftRight, [low, Number(shift)], size);
        self.steps.compute(to, Or, [high, low], size)
    }

    fn bit_field(&mut self) {
        let (word, size, bits) = (self.word, self.size, 8 * u64::from(self.size));
        let (rotation, last) = (word.field(16, 6) % bits, word.field(10, 6) % bits);
        let (from, to, width) = match last >= rotation {
            true => (rotation, 0, last - rotation + 1),
            false => (0, bits - rotation, last + 1),
        };
        let field = self.steps.compute(LEFT, ShiftRight, [self.input(5), Number(from)], size);
        let field = match word.field(29, 2) {
            0 => self.steps.extend(LEFT, field, width, size),
            _ => self.steps.compute(LEFT, And, [field, Number(ones(width))], size),
        };
        let field = self.steps.compute(LEFT, ShiftLeft, [field, Number(to)], size);
        match word.field(29, 2) {
            1 => self.insert(field, ones(width) << to),
            _ => _ = self.steps.copy(self.output(), field, size),
        }
    }

    fn shifted(&mut self) -> Operand {
        const SHIFTS: [Operator; 3] = [ShiftLeft, ShiftRight, ShiftSigned];
        let (from, amount) = (self.input(16), self.word.field(10, 6));
        match SHIFTS.get(self.word.field(22, 2) as usize) {
            _ if amount == 0 => from,
            Some(&shift) => self.steps.compute(RIGHT, shift, [from, Number(amount)], self.size),
            None => self.extract(RIGHT, [from; 2], amount),
        }
    }

    fn extended(&mut self, shift: u64) -> Operand {
        let (from, size) = (self.input(16), 1 << self.word.field(13, 2));
        let whole = match self.word.has(15) {
            true => self.steps.extend(RIGHT, from, 8 * u64::from(size), 8),
            false => self.steps.copy(RIGHT, from, size),
        };
        self.steps.compute(RIGHT, ShiftLeft, [whole, Number(shift)], 8)
    }

    fn registers(&mut self) {
        let (word, size, to) = (self.word, self.size, self.output());
        let (first, second) = (self.input(5), self.input(16));
        if word.is(0x1f00_0000, 0x0a00_0000) {
            let mut right = self.shifted();
            if word.has(21) {
                right = self.steps.compute(RIGHT, Xor, [right, Number(!0)], size);
            }
            self.logic(to, [first, right]);
        } else if word.is(0x1f20_0000, 0x0b00_0000) {
            let right = self.shifted();
            self.add([first, right], false);
        } else if word.is(0x1f20_0000, 0x0b20_0000) {
            let right = self.extended(word.field(10, 3));
            self.add([self.input_or_stack(), right], true);
        } else if word.is(0x1fe0_0000, 0x1a40_0000) {
            let mut right = if word.has(11) { Number(word.field(16, 5)) } else { second };
            if !word.has(30) {
                right = self.steps.compute(RIGHT, Subtract, [Number(0), right], size);
            }
            let yes = self.steps.compute(RIGHT, Compare, [first, right], size);
            self.holds(LEFT, word.field(12, 4));
            let no = Number(word.field(0, 4));
            self.steps.push(Step::Select { to: FLAGS, test: LEFT, yes, no, size: 1 });
        } else if word.is(0x1fe0_0000, 0x1a80_0000) {
            let mut no = second;
            if word.has(30) {
                no = self.steps.compute(RIGHT, Xor, [no, Number(!0)], size);
            }
            if word.has(10) {
                no = self.steps.compute(RIGHT, Add, [no, Number(1)], size);
            }
            self.holds(LEFT, word.field(12, 4));
            self.steps.push(Step::Select { to, test: LEFT, yes: first, no, size });
        } else if word.is(0x7fe0_f000, 0x1ac0_2000) {
            let shift = [ShiftLeft, ShiftRight, ShiftSigned, Mix][word.field(10, 2) as usize];
            self.steps.compute(to, shift, [first, second], size);
        } else if word.is(0x7f60_0000, 0x1b00_0000) || word.is(0xff60_0000, 0x9b20_0000) {
            let factors = match (word.has(21), word.has(23)) {
                (false, _) if word.has(23) => [Unknown; 2],
                (false, _) => [first, second],
                (true, true) => {
                    [self.steps.copy(LEFT, first, 4), self.steps.copy(RIGHT, second, 4)]
                }
                (true, false) => [(LEFT, first), (RIGHT, second)]
                    .map(|(to, from)| self.steps.extend(to, from, 32, 8)),
            };
            let product = self.steps.compute(LEFT, Multiply, factors, size);
            let operator = if word.has(15) { Subtract } else { Add };
            self.steps.compute(to, operator, [self.input(10), product], size);
        } else {
            let has_one_source = word.is(0x5fe0_0000, 0x5ac0_0000);
            self.steps.compute(to, Mix, [first, if has_one_source { first } else { second }], size);
            if word.has(29) {
                self.steps.copy(FLAGS, Unknown, 1);
            }
        }
    }

    fn memory(&mut self, address: u64) {
        let (word, access) = (self.word, self.word.access());
        let base = if access.is_literal { Address(address) } else { self.input_or_stack() };
        let is_indexed = word.is(0x3b20_0c00, 0x3820_0800);
        let place = match () {
            _ if access.is_literal => (Address(address.wrapping_add(access.offset)), 0),
            _ if is_indexed => {
                let index = self.extended(access.scale * word.field(12, 1));
                (self.steps.compute(SCRATCH[0], Add, [base, index], 8), 0)
            }
            // The first load may overwrite the base.
            _ if access.is_pair => (self.steps.copy(SCRATCH[0], base, 8), access.offset),
            _ => (base, access.offset),
        };
        let size = 1 << access.scale;
        let is_acquiring = word.is(0x3fff_fc00, 0x38bf_c000);
        let is_single = word.is(0x3a00_0000, 0x3800_0000)
            && (word.has(24) || !word.has(21) || is_indexed || is_acquiring);
        let is_ordered = word.is(0x3fa0_0000, 0x0880_0000);
        let is_prefetch = !access.is_vector
            && (is_single && word.is(0xc0c0_0000, 0xc080_0000) && !is_acquiring
                || access.is_literal && word.field(30, 2) == 3);
        if is_prefetch {
        } else if is_single || is_ordered || access.is_pair || access.is_literal {
            let is_signed = is_single && word.has(23) && !is_acquiring
                || access.is_pair && word.has(30)
                || access.is_literal && word.has(31);
            let extended = if is_single && word.has(22) { 4 } else { 8 };
            for (low, at) in [(0, 0), (10, size)].into_iter().take(1 + usize::from(access.is_pair))
            {
                let (place, to) = (further(place, at), self.output_at(low));
                match (access.is_vector, access.loads) {
                    (true, true) => self.load_vector(vector(word.register(low)), place, size),
                    (true, false) => self.steps.transfer(place, vector(word.register(low)), size),
                    (false, true) => {
                        let loaded = self.steps.load(to, place, size as u8);
                        if is_signed {
                            self.steps.extend(to, loaded, 8 * size, extended);
                        }
                    }
                    (false, false) => self.steps.store(self.input(low), place, size as u8),
                }
            }
        } else if access.is_vector {
            let anywhere = self.steps.compute(SCRATCH[0], Add, [base, Unknown], 8);
            let changed = if word.has(22) { vector(word.register(0)) } else { (anywhere, 0) };
            self.steps.fill(changed, Unknown, 16);
            if word.has(23) {
                self.steps.copy(word.register(5) as Register, anywhere, 8);
            }
        } else {
            // Atomics and exclusives.
            self.steps.store(Unknown, place, 1 << word.field(30, 2));
            let is_swap_or_store =
                word.is(0x3f00_0000, 0x0800_0000) && (word.has(23) || !word.has(22));
            self.steps.copy(self.output_at(if is_swap_or_store { 16 } else { 0 }), Unknown, 8);
        }
        if let Some(advance) = access.advance {
            self.steps.compute(word.register(5) as Register, Add, [base, Number(advance)], 8);
        }
    }

    fn load_vector(&mut self, to: Place, from: Place, size: u64) {
        self.steps.fill(to, Number(0), if size < 16 { 16 } else { 0 });
        self.steps.transfer(to, from, size);
    }
}
