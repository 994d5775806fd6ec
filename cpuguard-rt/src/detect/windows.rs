//! Decodes `IsProcessorFeaturePresent` on Windows on Arm.

use crate::table::aarch64::*;
use crate::{Machine, Set};

/// Every Windows on Arm knows the numbers up to this one.
const ALWAYS_KNOWN: u8 = 31;
/// Windows 11, which refuses to start without LSE from 24H2 on, knows the number for it.
const LSE_KNOWN_FROM_BUILD: u32 = 22000;

const fn number(feature: Set, number: u8) -> [u8; 2] {
    [feature.0.trailing_zeros() as u8, number]
}

/// Each feature's `PF_ARM_*` numbers from `winnt.h`, all of which must be set.
#[rustfmt::skip]
const NUMBERS: &[[u8; 2]] = &[
    number(NEON, 19), number(AES, 30), number(SHA2, 30), number(CRC, 31), number(LSE, 34),
    number(DOTPROD, 43), number(JSCONV, 44), number(RCPC, 45), number(SVE, 46), number(SVE2, 47),
    number(SVE2P1, 48), number(SVE2_AES, 49), number(SVE2_AES, 50), number(SVE2_BITPERM, 51),
    number(SVE_B16B16, 54), number(SVE2_SHA3, 55), number(SVE2_SM4, 56), number(F32MM, 58),
    number(F64MM, 59), number(LSE2, 62), number(SHA3, 64), number(SHA3, 65), number(I8MM, 66),
    number(FP16, 67), number(BF16, 68), number(SME, 70), number(SME2, 71),
];

/// Windows answers false for a number that it does not know. Numbers were added in order, so a
/// false below some true is a real no, and any other is unknown.
pub fn aarch64(is_present: impl Fn(u32) -> bool, build: u32) -> Machine {
    let mut known = if build >= LSE_KNOWN_FROM_BUILD { 34 } else { ALWAYS_KNOWN };
    let (mut machine, mut unsure) = (Machine::UNKNOWN, Set::EMPTY);
    for &[row, number] in NUMBERS.iter().rev() {
        let (feature, present) = (Set::of(row.into()), is_present(number.into()));
        known = known.max(if present { number } else { 0 });
        unsure |= feature.when(number > known);
        machine.learn(feature, (number <= known).then_some(present));
    }
    machine.present = machine.present - unsure;
    // RDM has no number, but is mandatory from Armv8.1, which the dot product needs.
    machine.present |= RDM.when(machine.present.meets(DOTPROD));
    // The kernel must enable SVE and SME, so one that does not report them cannot run them.
    machine.learn(TABLE.dependants((SVE | SME) - machine.present), Some(false));
    machine
}
