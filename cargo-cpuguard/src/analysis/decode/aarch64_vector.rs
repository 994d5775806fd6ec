//! What AArch64's vector instructions do to data.
//!
//! Compilers turn a detector's many shifts and masks into vector code, so those on integers are
//! followed lane by lane.

use super::aarch64_word::Word;
use super::step::Operand::{Number, Unknown};
use super::step::Operator::*;
use super::step::{
    Condition, FLAGS, Operand, Operator, Place, Register, SCRATCH, SPARE_VECTOR, Step, Steps,
    further, vector,
};

const LEFT: Register = SCRATCH[1];
const RIGHT: Register = SCRATCH[2];
const SPARE: Register = SCRATCH[3];

struct Translator<'a> {
    word: Word,
    steps: &'a mut Steps,
    to: Place,
    first: Place,
    second: Place,
    /// Of the whole vector, in bytes.
    width: u64,
}

/// `input` and `output` are the general registers that the instruction would name.
pub fn translate(word: Word, input: Operand, output: Register, steps: &mut Steps) {
    let [to, first, second] = [0, 5, 16].map(|low| vector(word.register(low)));
    let width = if word.has(30) { 16 } else { 8 };
    let mut it = Translator { word, steps, to, first, second, width };
    if !(it.copy(input, output) || it.constant() || it.permute() || it.arithmetic() || it.shift()) {
        it.anything(input, output);
    }
}

impl Translator<'_> {
    /// `lane` gives the value of `size` bytes at an offset.
    fn each(&mut self, size: u64, mut lane: impl FnMut(&mut Steps, u64) -> Operand) {
        self.steps.fill(further(vector(SPARE_VECTOR), 8), Number(0), 16 - self.width);
        for at in (0..self.width).step_by(size as usize) {
            let value = lane(self.steps, at);
            self.steps.store(value, further(vector(SPARE_VECTOR), at), size as u8);
        }
        self.steps.transfer(self.to, vector(SPARE_VECTOR), 16);
    }

    fn copy(&mut self, input: Operand, output: Register) -> bool {
        let (word, to, from) = (self.word, self.to, self.first);
        let scale = word.field(16, 5).trailing_zeros().min(3);
        let (lane, size) = (word.field(16, 5) >> (scale + 1) << scale, 1 << scale);
        let general_size = if word.has(31) { 8 } else { 4 };
        if word.is(0x7fbf_fc00, 0x1e27_0000) {
            self.steps.fill(to, Number(0), 16);
            self.steps.store(input, to, general_size);
        } else if word.is(0x7fbf_fc00, 0x1e26_0000) {
            self.steps.load(output, from, general_size);
        } else if word.is(0xffe0_fc00, 0x4e00_1c00) {
            self.steps.store(input, further(to, lane), size);
        } else if word.is(0xffe0_8400, 0x6e00_0400) {
            let source = further(from, word.field(11, 4) >> scale << scale);
            self.steps.transfer(further(to, lane), source, size.into());
        } else if word.is(0xbfe0_fc00, 0x0e00_3c00) {
            self.steps.load(output, further(from, lane), size);
        } else if word.is(0xbfe0_fc00, 0x0e00_0c00) {
            self.each(size.into(), |_, _| input);
        } else if word.is(0xbfe0_fc00, 0x0e00_0400) {
            self.each(size.into(), |steps, _| steps.load(LEFT, further(from, lane), size));
        } else {
            return false;
        }
        true
    }

    /// The Arm ARM's `AdvSIMDExpandImm`, but for floats.
    fn constant(&mut self) -> bool {
        let (word, to) = (self.word, self.to);
        let (mode, byte) = (word.field(12, 4), word.field(16, 3) << 5 | word.field(5, 5));
        let pattern = match mode {
            _ if !word.is(0x9ff8_0c00, 0x0f00_0400) => return false,
            0..8 => (byte << (8 * (mode >> 1))) * 0x1_0000_0001,
            8..12 => (byte << (8 * (mode >> 1 & 1))) * 0x1_0001_0001_0001,
            14 if word.has(29) => (0..8).map(|at| ((byte >> at & 1) * 0xff) << (8 * at)).sum(),
            14 => byte * (u64::MAX / 255),
            _ => return false,
        };
        let pattern = Number(if word.has(29) && mode != 14 { !pattern } else { pattern });
        self.each(8, |steps, at| match mode & 1 {
            0 => pattern,
            _ => {
                let old = steps.load(LEFT, further(to, at), 8);
                steps.compute(LEFT, if word.has(29) { And } else { Or }, [old, pattern], 8)
            }
        });
        true
    }

    fn permute(&mut self) -> bool {
        let (word, to, first, second, width) =
            (self.word, self.to, self.first, self.second, self.width);
        let (size, upper) = (1 << word.field(22, 2), word.field(14, 1));
        let of_both =
            |at: u64| if at < width { further(first, at) } else { further(second, at - width) };
        let mut gather = |size: u64, source: &dyn Fn(u64) -> Place| {
            self.each(size, |steps, at| steps.load(LEFT, source(at), size as u8))
        };
        if word.is(0xbf20_bc00, 0x0e00_1800) {
            gather(size, &|at| of_both(2 * at + upper * size));
        } else if word.is(0xbf20_bc00, 0x0e00_3800) {
            gather(size, &|at| {
                of_both(at / size % 2 * width + upper * width / 2 + at / size / 2 * size)
            });
        } else if word.is(0xbfe0_8400, 0x2e00_0000) {
            gather(1, &|at| of_both(at + word.field(11, 4) % width));
        } else if word.is(0xbf3f_fc00, 0x0e21_2800) && size < 8 {
            gather(size, &|at| match (width, at) {
                (16, ..8) => further(to, at),
                _ => further(first, 2 * (at % 8)),
            });
        } else if word.is(0xbfe0_fc00, 0x0e00_0000) {
            self.each(1, |steps, at| {
                let index = steps.load(LEFT, further(second, at), 1);
                steps.compute(SPARE, Compare, [index, Number(16)], 1);
                let row = steps.compute(LEFT, Add, [first.0, index], 8);
                let byte = steps.load(LEFT, (row, first.1), 1);
                choose(steps, Condition::NotBelow, [Number(0), byte])
            });
        } else {
            return false;
        }
        true
    }

    fn arithmetic(&mut self) -> bool {
        let (word, first, second) = (self.word, self.first, self.second);
        let (kind, is_unsigned) = (word.field(22, 2), word.has(29));
        let (size, operator, inverts) = match word.field(11, 5) {
            _ if !word.is(0x9f20_0400, 0x0e20_0400) => return false,
            0b00011 if !is_unsigned => (8, if kind < 2 { And } else { Or }, kind & 1 != 0),
            0b00011 if kind == 0 => (8, Xor, false),
            0b01000 if is_unsigned => (1 << kind, ShiftLeft, false),
            0b10000 => (1 << kind, if is_unsigned { Subtract } else { Add }, false),
            0b10001 => (1 << kind, if is_unsigned { Compare } else { Test }, false),
            _ => return false,
        };
        self.each(size.into(), |steps, at| {
            let left = steps.load(LEFT, further(first, at), size);
            let mut right = steps.load(RIGHT, further(second, at), size);
            if inverts {
                right = steps.compute(RIGHT, Xor, [right, Number(!0)], size);
            }
            match operator {
                Compare | Test => {
                    steps.compute(SPARE, operator, [left, right], size);
                    let if_equal = if operator == Compare { !0 } else { 0 };
                    choose(steps, Condition::Equal, [Number(if_equal), Number(!if_equal)])
                }
                // A negative amount shifts right.
                ShiftLeft => {
                    steps.compute(SPARE, Test, [right; 2], 1);
                    let up = steps.compute(SCRATCH[0], ShiftLeft, [left, right], 8);
                    let amount = steps.compute(RIGHT, Subtract, [Number(0), right], 1);
                    let down = steps.compute(LEFT, ShiftRight, [left, amount], 8);
                    choose(steps, Condition::Negative, [down, up])
                }
                _ => steps.compute(LEFT, operator, [left, right], size),
            }
        });
        true
    }

    /// `ushr`, `shl` and `ushll`.
    fn shift(&mut self) -> bool {
        let (word, from) = (self.word, self.first);
        let Some(scale) = word.field(19, 4).checked_ilog2() else { return false };
        let (size, amount) = (1 << scale, word.field(16, 7) - (8 << scale));
        let mut each = |operator: Operator, amount: u64, widening: u64, start: u64| {
            self.width = self.width.max(8 * widening);
            self.each(size * widening, |steps, at| {
                let lane = steps.load(LEFT, further(from, start + at / widening), size as u8);
                steps.compute(LEFT, operator, [lane, Number(amount)], 8)
            })
        };
        match word.0 & 0xbf80_fc00 {
            0x2f00_0400 => each(ShiftRight, 8 * size - amount, 1, 0),
            0x0f00_5400 => each(ShiftLeft, amount, 1, 0),
            0x2f00_a400 if size < 8 => each(ShiftLeft, amount, 2, 8 * word.field(30, 1)),
            _ => return false,
        }
        true
    }

    /// Its result is some function of its sources.
    fn anything(&mut self, input: Operand, output: Register) {
        let word = self.word;
        let is_conversion = word.is(0x7f20_fc00, 0x1e20_0000);
        let reads_general = is_conversion && matches!(word.field(16, 3), 2 | 3 | 7);
        let mixed = self.steps.copy(LEFT, if reads_general { input } else { Number(0) }, 8);
        self.steps.mix_in(LEFT, self.first, if reads_general { 0 } else { 16 });
        self.steps.mix_in(
            LEFT,
            self.second,
            if word.is(0x9f20_0400, 0x0e20_0400) { 16 } else { 0 },
        );
        self.steps.compute(LEFT, Mix, [mixed; 2], 8);
        let writes_general = is_conversion && !reads_general
            || word.is(0xbfe0_fc00, 0x0e00_2c00)
            || word.is(0x7f3e_0000, 0x1e18_0000);
        if writes_general {
            self.steps.copy(output, mixed, 8);
        } else if word.is(0xff20_fc07, 0x1e20_2000) || word.is(0xff20_0c00, 0x1e20_0400) {
            self.steps.copy(FLAGS, Unknown, 1);
        } else {
            self.steps.fill(self.to, mixed, 16);
        }
    }
}

/// By the flags in the spare register.
fn choose(steps: &mut Steps, condition: Condition, [yes, no]: [Operand; 2]) -> Operand {
    steps.push(Step::Holds { to: SPARE, flags: SPARE, condition, is_opposite: false });
    steps.push(Step::Select { to: LEFT, test: SPARE, yes, no, size: 8 });
    Operand::Register(LEFT)
}
