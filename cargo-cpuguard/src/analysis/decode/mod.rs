//! Instructions, in terms that do not depend on the architecture.

mod aarch64;
mod aarch64_features;
mod instruction;
mod walk;
mod x86;
mod x86_features;
mod x86_newer;

use std::ops::Range;

use cpuguard_rt::feature::x86::APXF;
use cpuguard_rt::{Arch, Set};

use crate::base::UNREAD;
use crate::binary::image::Image;
pub use instruction::{EQUALITY, FLAGS, Flow, Instruction, Place};
use walk::Walk;

/// The registers that hold a call's result.
pub fn result_registers(arch: Arch) -> u64 {
    if arch.is_x86() { 0b101 } else { 0b11 }
}

/// The features that data often seems to use, when it is read as code.
pub fn likely_in_data(arch: Arch) -> Set {
    UNREAD | APXF.when(arch.is_x86())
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
    // MSVC puts jump tables within their functions, and no instruction holds their addresses.
    let signs_of_data = likely_in_data(image.arch).when(image.is_windows);
    let walk = Walk::new(range.start, bytes.len(), is_whole, signs_of_data);
    match (image.arch.is_x86(), is_detailed) {
        (true, true) => walk.run(x86::Decoder::<true>::new(image, range.start, bytes), visit),
        (true, false) => walk.run(x86::Decoder::<false>::new(image, range.start, bytes), visit),
        (false, _) => walk.run(aarch64::Decoder { image, start: range.start, bytes }, visit),
    }
}
