//! The output of `cpuid -r`.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use cpuguard_rt::feature::probe::{EAX, EDX};
use cpuguard_rt::machine::x86::{self, Cpu, Registers};
use cpuguard_rt::{Arch, Machine};

/// The leaves of the first CPU in a dump.
#[derive(Clone, Default)]
pub struct Dump(pub HashMap<(u32, u32), Registers>);

impl Dump {
    pub fn parse(text: &str) -> Option<Dump> {
        let mut dump = Dump::default();
        for line in text.lines().filter(|line| line.contains("eax=")) {
            let hex = |word: &str| {
                u32::from_str_radix(
                    word.split(|letter: char| !letter.is_ascii_hexdigit()).next()?,
                    16,
                )
                .ok()
            };
            let numbers: Option<Vec<u32>> = line.split("0x").skip(1).map(hex).collect();
            if let Some(&[leaf, subleaf, eax, ebx, ecx, edx]) = numbers.as_deref() {
                dump.0.entry((leaf, subleaf)).or_insert([eax, ebx, ecx, edx]);
            }
        }
        (!dump.0.is_empty()).then_some(dump)
    }

    pub fn machine(&self) -> Result<(Arch, Machine)> {
        ensure!(self.0.contains_key(&(1, 0)), "the CPUID dump lacks leaf 1");
        let mut machine = x86::features(self);
        x86::identify(self, &mut machine);
        let is_32_bit = match self.cpuid(0x8000_0001, 0) {
            Some(leaf) => leaf[EDX] & 1 << 29 == 0,
            None => self.cpuid(0x8000_0000, 0).is_some_and(|last| last[EAX] <= 0x8000_0000),
        };
        Ok((if is_32_bit { Arch::X86 } else { Arch::X86_64 }, machine))
    }
}

impl Cpu for Dump {
    fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<Registers> {
        self.0.get(&(leaf, subleaf)).copied()
    }

    /// No dump records it. This is the most that an OS could enable.
    fn xcr0(&self) -> u32 {
        self.cpuid(0xd, 0).map_or(u32::MAX, |leaf| leaf[EAX])
    }
}
