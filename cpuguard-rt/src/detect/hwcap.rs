//! Decodes the words in which Linux reports features on Arm, POWER and RISC-V.

use crate::table::{Probe, aarch64, riscv};
use crate::{Arch, Machine, Set};

pub const HWCAP: u8 = 0;
pub const HWCAP2: u8 = 1;
/// RISC-V's `RISCV_HWPROBE_KEY_IMA_EXT_0`.
pub const HWPROBE: u8 = 2;
/// RISC-V: bit N is set if vectors have at least 2^N bits.
pub const VECTOR_LENGTH: u8 = 3;

/// For a feature that cannot work unless the kernel reports it, or that every kernel reports.
pub const ALWAYS: u8 = 0;

/// A kernel version. Before a feature's own, a clear bit says nothing: the CPU may well run it.
pub const fn since(major: u8, minor: u8) -> u8 {
    major.saturating_mul(24).saturating_add(if minor < 24 { minor } else { 23 })
}

pub const fn both(word: u8, first: u8, second: u8, since: u8) -> Probe {
    Probe { word, bits: [first, second], gate: since }
}

pub const fn one(word: u8, bit: u8, since: u8) -> Probe {
    both(word, bit, bit, since)
}

/// The [`since`] value of a kernel release such as `5.10.0-26-arm64`.
pub fn kernel_version(release: &[u8]) -> u8 {
    let mut numbers = [0u8; 2];
    let mut bytes = release.iter();
    for number in &mut numbers {
        for digit in bytes.by_ref().take_while(|byte| byte.is_ascii_digit()) {
            *number = number.saturating_mul(10).saturating_add(digit - b'0');
        }
    }
    since(numbers[0], numbers[1])
}

/// `words` holds `None` for a word that could not be read.
#[inline(always)]
pub fn features(arch: Arch, words: [Option<u64>; 4], kernel: u8) -> Machine {
    let table = arch.table();
    let (mut machine, mut too_new) = (Machine::UNKNOWN, Set::EMPTY);
    let mut feature = Set(1);
    for probe in table.probes {
        match words.get(usize::from(probe.word)) {
            Some(Some(word)) if word & probe.mask() == probe.mask() => machine.present |= feature,
            Some(Some(_)) if probe.gate > kernel => too_new |= feature,
            Some(Some(_)) => machine.absent |= feature,
            _ => {}
        }
        feature = Set(feature.0 << 1);
    }
    match arch {
        Arch::Aarch64 => {
            // An Armv8.0 CPU has none of the later additions, whatever its kernel can report.
            machine.absent |= too_new.when(machine.absent.meets(aarch64::LSE));
            // On CPUs with SME alone, Linux reports SVE2, which then works only in streaming mode.
            let needs_sve = table.dependants(aarch64::SVE);
            machine.learn(needs_sve.when(machine.absent.meets(aarch64::SVE)), Some(false));
        }
        Arch::Riscv64 => {
            // Firmware lists an extension and may leave out its parts.
            machine.present = table.close(machine.present);
            machine.absent = machine.absent - machine.present;
            // Kernels from before the smaller vector extensions enable vectors for `v` alone.
            let no_vectors =
                machine.absent.meets(riscv::V) && !machine.present.meets(riscv::ZVE32X);
            machine.learn(table.dependants(riscv::ZVE32X).when(no_vectors), Some(false));
        }
        _ => {}
    }
    machine
}

/// A requirement as masks of `AT_HWCAP` and `AT_HWCAP2`, so that the usual pass reads no table.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Masks {
    words: [u64; 2],
    /// False if a feature is reported elsewhere.
    sufficient: bool,
}

impl Masks {
    pub const fn new(arch: Arch, mut required: Set) -> Masks {
        let mut masks = Masks { words: [0; 2], sufficient: true };
        while let Some(row) = required.pop() {
            let probe = arch.table().probes[row];
            match probe.word {
                HWCAP | HWCAP2 => masks.words[probe.word as usize] |= probe.mask(),
                _ => masks.sufficient = false,
            }
        }
        masks
    }

    /// True if the CPU surely has it all. False calls for [`features`], not for a refusal.
    pub fn pass(&self, hwcap: u64, hwcap2: u64) -> bool {
        self.sufficient && self.words[0] & !hwcap | self.words[1] & !hwcap2 == 0
    }
}
