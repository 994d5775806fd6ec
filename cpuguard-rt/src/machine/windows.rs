//! Decodes `IsProcessorFeaturePresent` on Windows on Arm.

use super::value::Machine;
use crate::feature::Set;
use crate::feature::aarch64::*;

/// Every Windows on Arm knows the numbers up to this one.
const ALWAYS_KNOWN: u8 = 31;
/// Windows 11, which refuses to start without LSE from 24H2 on, knows the number for it.
const LSE_KNOWN_FROM_BUILD: u32 = 22000;

/// Windows answers false for a number that it does not know. Numbers were added in order, so a
/// false below some true is a real no, and any other is unknown.
pub fn aarch64(is_present: impl Fn(u32) -> bool, build: u32) -> Machine {
    let always = if build >= LSE_KNOWN_FROM_BUILD { 34 } else { ALWAYS_KNOWN };
    let numbers = WINDOWS_NUMBERS.iter().map(|&[_, number]| number);
    let known = numbers.filter(|&number| is_present(number.into())).fold(always, u8::max);
    let (mut machine, mut unsure) = (Machine::UNKNOWN, Set::EMPTY);
    for &[row, number] in WINDOWS_NUMBERS {
        let (feature, present) = (Set::of(row.into()), is_present(number.into()));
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
