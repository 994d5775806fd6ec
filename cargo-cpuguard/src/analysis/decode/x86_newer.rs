//! APX and AVX10.2, which iced cannot decode. Each instruction gets an older stand-in with its
//! length, flow and memory operand. The lab compares their lengths with LLVM's.

use cpuguard_rt::Set;
use cpuguard_rt::feature::x86::{APXF, AVX512F};
use iced_x86::{Decoder, DecoderOptions, Instruction};

use crate::base::UNREAD;

const LONGEST: usize = 15;
const LEGACY_PREFIXES: [u8; 11] =
    [0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0, 0xf2, 0xf3];
const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;

/// The stand-in for the instruction at the start of `bytes`, and what that needs beyond it.
#[cold]
pub fn stand_in(bytes: &[u8], address: u64) -> Option<(Instruction, Set)> {
    let bytes = &bytes[..bytes.len().min(LONGEST)];
    let (prefixes, rest) =
        bytes.split_at(bytes.iter().position(|it| !LEGACY_PREFIXES.contains(it))?);
    // `parts` make an instruction that is `shorter` by so many bytes, and ends at the same address.
    let decode = |parts: &[&[u8]], shorter: usize| {
        let older = [prefixes, &parts.concat()].concat();
        let start = address.wrapping_add(shorter as u64);
        let mut decoded = Decoder::with_ip(64, &older, start, DecoderOptions::NONE).decode();
        let length = decoded.len() + shorter;
        decoded.set_len(length.min(LONGEST));
        (!decoded.is_invalid() && length <= bytes.len()).then_some(decoded)
    };
    match *rest {
        // The one opcode to which REX2 gives a new meaning: `jmpabs`.
        [REX2, ..0x80, 0xa1, ..] => None,
        [REX2, payload, ref tail @ ..] => {
            let (rex, escape) = (0x40 | payload & 0xf, &[0x0f][..usize::from(payload >> 7)]);
            Some((decode(&[&[rex], escape, tail], 1 - escape.len())?, APXF))
        }
        [EVEX, first, second, third, opcode, modrm, ref tail @ ..] => {
            let (map, has_memory) = (first & 7, modrm < 0xc0);
            let has_new_registers = first & 8 != 0 || second & 4 == 0 && has_memory;
            let older = [EVEX, first & !8, second | 4, third, opcode, modrm];
            if has_new_registers && let Some(decoded) = decode(&[&older, tail], 0) {
                return Some((decoded, APXF));
            }
            let features = match (map, opcode) {
                (0, _) => return None,
                // General instructions, and those of BMI.
                (4, _) | (2, 0xf2 | 0xf3 | 0xf5..=0xf7) | (3, 0xf0) => APXF,
                // Moves of mask registers.
                (1, 0x90..=0x93) => APXF | AVX512F,
                _ => UNREAD | APXF.when(has_new_registers),
            };
            // A long NOP takes the same operand, after three bytes less and with no immediate.
            let is_16_bit = second & 0x83 == 1;
            let shorter = 3 + immediate_length(map, opcode, modrm, is_16_bit);
            Some((decode(&[&[0x0f, 0x1f, modrm & 0xc7], tail], shorter)?, features))
        }
        _ => None,
    }
}

fn immediate_length(map: u8, opcode: u8, modrm: u8, is_16_bit: bool) -> usize {
    let (is_test, full) = (modrm >> 3 & 7 < 2, if is_16_bit { 2 } else { 4 });
    match (map, opcode) {
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        (4, 0x24 | 0x2c | 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1) => 1,
        (4, 0xf6) if is_test => 1,
        (4, 0xf7) if is_test => full,
        (4, 0x69 | 0x81) => full,
        (7, _) => 4,
        _ => 0,
    }
}
