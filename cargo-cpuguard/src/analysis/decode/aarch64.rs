//! AArch64. Registers and targets are in fixed fields
//! (Arm ARM, "A64 instruction set encoding"), and are read here.

use cpuguard_rt::feature::aarch64::{LSE, PACA, RCPC, RCPC2};
use disarm64::InsnDisplay;

use super::aarch64_features::features;
use super::instruction::{
    self, EQUALITY, FLAGS, Flow, Instruction, ORDER, Place, SIGN, SMALL, Values,
};
use crate::base::UNREAD;
use crate::binary::image::Image;

const STACK_POINTER: usize = 31;
const AT_HWCAP: u64 = 16;
const AT_HWCAP2: u64 = 26;

pub struct Decoder<'a> {
    pub image: &'a Image<'a>,
    pub start: u64,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    fn field(self, low: u32, width: u32) -> u64 {
        u64::from(self.0 >> low & ((1 << width) - 1))
    }

    fn signed(self, low: u32, width: u32) -> u64 {
        i64::from((self.0 << (32 - low - width)) as i32 >> (32 - width)) as u64
    }

    fn register(self, low: u32) -> usize {
        self.field(low, 5) as usize
    }

    /// The zero register and the stack pointer carry no data.
    fn bit(self, low: u32) -> u64 {
        1 << self.register(low) & !(1 << 31)
    }
}

fn condition(code: u64) -> u8 {
    match code >> 1 {
        0 => EQUALITY,
        2 => SIGN,
        _ => ORDER,
    }
}

impl Decoder<'_> {
    fn word(&self, address: u64) -> Word {
        Word(
            self.bytes
                .get((address - self.start) as usize..)
                .and_then(<[u8]>::first_chunk)
                .map_or(0, |bytes| u32::from_le_bytes(*bytes)),
        )
    }

    fn branch(&self, word: Word, it: &mut Instruction, values: &mut Values) {
        let relative = |low, width| it.address.wrapping_add(word.signed(low, width) << 2);
        let is_wide = word.field(31, 1) == 1;
        if word.is(0x7c00_0000, 0x1400_0000) {
            (it.flow, it.target) = (if is_wide { Flow::Call } else { Flow::Jump }, relative(0, 26));
        } else if word.is(0xff00_0000, 0x5400_0000) {
            (it.flow, it.target, it.effect.reads, it.effect.condition) =
                (Flow::Branch, relative(5, 19), FLAGS, condition(word.field(0, 4)));
        } else if word.is(0x7c00_0000, 0x3400_0000) {
            let tests_bit = word.field(25, 1) == 1;
            (it.flow, it.target) = (Flow::Branch, relative(5, if tests_bit { 14 } else { 19 }));
            (it.effect.reads, it.effect.writes, it.effect.condition) =
                (word.bit(0), FLAGS, EQUALITY);
            it.effect.tests = if tests_bit || !is_wide { EQUALITY } else { 0 };
        } else if word.is(0xfe00_0000, 0xd600_0000) {
            it.flow =
                [Flow::Jump, Flow::Call, Flow::Return, Flow::Return][word.field(21, 2) as usize];
            it.target = values
                .get(word.register(5))
                .and_then(Place::global)
                .filter(|_| it.flow != Flow::Return)
                .unwrap_or(0);
            (it.effect.reads, it.effect.is_indirect) = (word.bit(5), true);
        } else if word.is(0xffe0_001f, 0xd420_0000) {
            it.flow = Flow::Stop;
        } else if word.is(0xfff0_0000, 0xd530_0000) {
            // `mrs` of an ID register, which Linux emulates.
            (it.effect.writes, it.is_probe) = (word.bit(0), word.is(0xffff_f000, 0xd538_0000));
        }
        if matches!(it.flow, Flow::Call | Flow::Jump) {
            it.effect.arguments = [0, 1, 2, 3].map(|register| values.get(register));
            it.effect.writes = if it.flow == Flow::Call { FLAGS | 0x4007_ffff } else { 0 };
        }
        // `getauxval` has no name in a stripped static program, but nothing else takes one of
        // these numbers and returns bits.
        let is_hwcap = it.flow != Flow::Branch
            && matches!(it.effect.arguments[0], Some(Place::Global(AT_HWCAP | AT_HWCAP2)));
        let reads_bits = |next: Word| {
            next.is(0x7e00_001f, 0x3600_0000)
                || [0x1200_0000, 0x1300_0000].iter().any(|&group| next.is(0x1f80_03e0, group))
        };
        it.is_probe |= is_hwcap
            && it.flow == Flow::Call
            && (1..=3).any(|ahead| reads_bits(self.word(it.address + 4 * ahead)));
    }

    /// Returns what the instruction leaves in its first register, if that is known.
    fn arithmetic(word: Word, it: &mut Instruction, values: &Values) -> Option<Place> {
        let (sets_flags, is_wide, source) =
            (word.field(29, 1) == 1, word.field(31, 1) == 1, word.register(5));
        (it.effect.reads, it.effect.writes) = (word.bit(5), word.bit(0));
        if word.is(0x1f00_0000, 0x1000_0000) {
            let offset = word.signed(5, 19) << 2 | word.field(29, 2);
            let address = if is_wide {
                (it.address & !0xfff).wrapping_add(offset << 12)
            } else {
                it.address.wrapping_add(offset)
            };
            (it.effect.reads, it.target) = (0, if is_wide { 0 } else { address });
            return Some(Place::Global(address));
        } else if word.is(0x1f80_0000, 0x1100_0000) {
            let number = word.field(10, 12) << (12 * word.field(22, 1));
            if sets_flags {
                it.effect.writes |= FLAGS;
                it.effect.tests = if is_wide {
                    0
                } else if (1..=SMALL).contains(&number) {
                    EQUALITY | ORDER
                } else {
                    EQUALITY
                };
                return None;
            }
            let value = base(source, values)?.plus(if word.field(30, 1) == 1 {
                number.wrapping_neg()
            } else {
                number
            });
            it.target = value.global().unwrap_or(0);
            return Some(value);
        } else if word.is(0x1f80_0000, 0x1280_0000) {
            it.effect.reads = if word.field(29, 2) == 3 { word.bit(0) } else { 0 };
            return word.is(0x7fe0_0000, 0x5280_0000).then(|| Place::Global(word.field(5, 16)));
        }
        let takes_register = word.is(0x0e00_0000, 0x0a00_0000);
        let is_logical = word.is(0x1f80_0000, 0x1200_0000) || word.is(0x1f00_0000, 0x0a00_0000);
        it.effect.reads |= if takes_register { word.bit(16) } else { 0 };
        if is_logical && word.field(29, 2) == 3 {
            (it.effect.writes, it.effect.tests) = (it.effect.writes | FLAGS, EQUALITY | SIGN);
        } else if word.is(0x1fe0_0000, 0x1a40_0000) {
            // A conditional compare adds to the test before it.
            (it.effect.reads, it.effect.writes, it.effect.tests) =
                (word.bit(5) | FLAGS, FLAGS, if is_wide { 0 } else { EQUALITY });
        } else if word.is(0x1fe0_0000, 0x1a80_0000) {
            (it.effect.reads, it.effect.condition) =
                (it.effect.reads | FLAGS, condition(word.field(12, 4)));
        } else if takes_register && !is_logical && sets_flags {
            it.effect.writes |= FLAGS;
        }
        word.is(0x7fe0_ffe0, 0x2a00_03e0).then(|| values.get(word.register(16)))?
    }

    fn memory(&self, word: Word, it: &mut Instruction, values: &mut Values) -> Option<Place> {
        let (is_vector, is_pair, is_literal) = (
            word.field(26, 1) == 1,
            word.is(0x3800_0000, 0x2800_0000),
            word.is(0x3b00_0000, 0x1800_0000),
        );
        let scale = match is_vector && !is_pair && word.field(23, 1) == 1 {
            true => 4,
            false if is_pair => 2 + word.field(30, 2) / if is_vector { 1 } else { 2 },
            false => word.field(30, 2),
        };
        let offset = match () {
            _ if word.is(0x3b00_0000, 0x3900_0000) => word.field(10, 12) << scale,
            _ if is_pair => word.signed(15, 7) << scale,
            _ if word.is(0x3b20_0000, 0x3800_0000) => word.signed(12, 9),
            _ => 0,
        };
        let place = match is_literal {
            true => Place::Global(it.address.wrapping_add(word.signed(5, 19) << 2)),
            false => {
                base(word.register(5), values).map_or(Place::Elsewhere, |base| base.plus(offset))
            }
        };
        let is_single = word.is(0x3800_0000, 0x3800_0000);
        let loads = is_literal || word.field(22, if is_single && !is_vector { 2 } else { 1 }) != 0;
        let data = if is_vector { 0 } else { word.bit(0) | if is_pair { word.bit(10) } else { 0 } };
        (it.effect.load, it.effect.store) = (loads.then_some(place), (!loads).then_some(place));
        (it.effect.reads, it.effect.writes) = if loads { (word.bit(5), data) } else { (data, 0) };
        it.effect.size = 1 << scale << u8::from(is_pair);
        if is_pair && word.field(23, 1) == 1 || word.is(0x3b20_0400, 0x3800_0400) {
            values.set(word.register(5), None);
        }
        // Only the helpers for outline atomics load a byte into x16, which is their LSE flag.
        it.is_probe = word.is(0xffc0_03ff, 0x3940_0210);
        let address = place.global()?;
        let constant = self.image.constant(address).filter(|_| loads && !is_vector && !is_pair);
        it.target = constant.unwrap_or(address);
        constant.map(Place::Global)
    }
}

fn base(register: usize, values: &Values) -> Option<Place> {
    if register == STACK_POINTER { Some(Place::Stack(0)) } else { values.get(register) }
}

impl instruction::Decoder for Decoder<'_> {
    #[inline(always)]
    fn decode(&mut self, address: u64, values: &mut Values) -> Instruction {
        let word = self.word(address);
        let mut it = Instruction {
            address,
            length: 4,
            is_padding: word.0 == 0xd503_201f,
            ..Instruction::default()
        };
        let is_whole =
            address.is_multiple_of(4) && address - self.start + 4 <= self.bytes.len() as u64;
        let Some(features) = features(word.0).filter(|_| is_whole && word.0 != 0) else {
            let features = UNREAD.when(is_whole && word.0 != 0);
            return Instruction { flow: Flow::Invalid, features, ..it };
        };
        (it.features, it.is_ordinary) = (features, (LSE | RCPC | RCPC2 | PACA).contains(features));
        let mut value = None;
        match word.field(25, 4) {
            _ if word.field(16, 16) == 0 => it.flow = Flow::Stop,
            0b1010 | 0b1011 => self.branch(word, &mut it, values),
            0b1000 | 0b1001 | 0b0101 | 0b1101 => value = Self::arithmetic(word, &mut it, values),
            group if group & 0b0101 == 0b0100 => value = self.memory(word, &mut it, values),
            _ => {}
        }
        values.known &= !(it.effect.writes as u32);
        if value.is_some() && word.register(0) != STACK_POINTER {
            values.set(word.register(0), value);
        }
        it
    }
}

pub fn describe(image: &Image, address: u64) -> (Instruction, String) {
    let mut decoder = Decoder { image, start: address, bytes: image.bytes(address) };
    let text = disarm64::decoder::decode(decoder.word(address).0)
        .map(|decoded| decoded.display_at(address).to_string());
    let text = text.unwrap_or_else(|| format!(".inst {:#010x}", decoder.word(address).0));
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    (instruction::Decoder::decode(&mut decoder, address, &mut Values::default()), words)
}
