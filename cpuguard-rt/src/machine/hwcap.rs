//! Decodes the words in which Linux reports features on Arm, POWER and RISC-V.

use super::value::Machine;
use crate::feature::probe::{HWCAP, HWCAP2, HWPROBE, since};
use crate::feature::{Arch, Set, aarch64, riscv};
use crate::text::starts;

/// RISC-V's `v` in `AT_HWCAP`. Linux clears it for a process that may not use vectors.
pub const VECTORS_ENABLED: u64 = 1 << (b'v' - b'a');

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

/// `AT_HWCAP` without what only some cores of the chip have. `chip` is Android's `ro.arch`.
///
/// Before Android 9, the Exynos 9810 reports its little cores' Armv8.2, which its big cores lack
/// (std_detect, `os/linux/aarch64.rs`).
pub fn on_every_core(hwcap: u64, chip: &[u8]) -> u64 {
    const ARMV8_0: u64 = 0xff;
    if starts(chip, b"exynos9810") { hwcap & ARMV8_0 } else { hwcap }
}

/// The newest kernel whose `riscv_hwprobe` bits are surely known to whatever gave this answer.
///
/// Under qemu-user the kernel's version is the host's, and QEMU runs extensions that it does not
/// report. So beyond the call's first bits, only a bit that is set shows how recent it is.
fn date_of_hwprobe(answer: u64, kernel: u8) -> u8 {
    let probes = riscv::TABLE.probes.iter();
    let reported = probes.filter(|probe| probe.word == HWPROBE && answer & probe.mask() != 0);
    reported.map(|probe| probe.gate).fold(kernel.min(since(6, 5)), u8::max)
}

/// Whether this process has the ratified vectors, so that their length can be read.
pub fn has_vectors(hwcap: u64, hwprobe: Option<u64>) -> bool {
    const V: u64 = riscv::TABLE.probes[riscv::V.0.trailing_zeros() as usize].mask();
    hwcap & VECTORS_ENABLED != 0 && hwprobe.is_some_and(|answer| answer & V != 0)
}

/// `words` holds `None` for a word that could not be read.
#[inline(always)]
pub fn features(arch: Arch, words: [Option<u64>; 4], kernel: u8) -> Machine {
    let table = arch.table();
    let kernel = match (arch, words[HWPROBE as usize]) {
        (Arch::Riscv64, Some(answer)) => date_of_hwprobe(answer, kernel),
        _ => kernel,
    };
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
            let is_off = words[HWCAP as usize].is_some_and(|word| word & VECTORS_ENABLED == 0);
            machine.learn(riscv::V.when(is_off), Some(false));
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
