//! The refusal's text.

use super::judge::Verdict;
use crate::feature::{Arch, Set, x86};
use crate::machine::Translator;
use crate::requirement::Requirement;
use crate::requirement::record::Record;
use crate::text::{Text, same, until};

/// Room for any refusal.
pub const CAPACITY: usize = 10 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Refusal,
    /// The program goes on regardless.
    Warning,
}

pub struct Message<'a> {
    pub arch: Arch,
    pub record: Record<'a>,
    pub requirement: &'a Requirement,
    pub verdict: &'a Verdict,
    pub tone: Tone,
    /// False if the program disregards cpuguard's variables.
    pub can_override: bool,
}

impl Message<'_> {
    /// Writes every line, with no line break after the last.
    #[inline(always)]
    pub fn write(&self, text: &mut Text) {
        let refuses = self.tone == Tone::Refusal;
        text.str(if refuses { "" } else { "warning: " }).bytes(self.record.get("program"));
        self.write_field(" ", "version", text);
        text.str(if refuses { " cannot run" } else { " may crash" });
        text.str(" on this CPU.\n  missing:   ");
        self.arch.table().write(self.verdict.missing, " ", text);
        self.write_field("\n  built for: ", "built-for", text);
        let level =
            self.arch.table().level_of(self.verdict.machine.present | self.requirement.given);
        let level = level.map_or(&[][..], |level| self.arch.table().levels.get(level));
        self.write_cpu(level, text.str("\n  this CPU:  "));
        text.str("\n").str(self.advice());
        self.write_field("\n", "help", text);
        self.write_rebuild(level, text);
        if !self.can_override {
            return;
        }
        text.str(match refuses {
            true => "\nTo try anyway (it may crash or compute wrong results)",
            false => "\nResults may be wrong. To silence this",
        });
        text.str(": CPUGUARD_IGNORE=all");
    }

    fn write_field(&self, before: &str, key: &str, text: &mut Text) {
        if let value @ [_, ..] = self.record.get(key) {
            text.str(before).bytes(value);
        }
    }

    #[inline(always)]
    fn write_cpu(&self, level: &[u8], text: &mut Text) {
        let machine = &self.verdict.machine;
        text.excerpt(match (machine.brand.bytes(), machine.vendor.bytes()) {
            ([], []) => self.arch.name().as_bytes(),
            ([], name) | (name, _) => name,
        });
        let mut separator = " (";
        if !level.is_empty() && self.arch != Arch::X86 {
            text.str(separator).str(if self.verdict.simulated { "simulating " } else { "" });
            text.bytes(level);
            separator = ", ";
        }
        if let Some(name) = machine.hypervisor_name() {
            text.str(separator).str("virtual machine");
            text.str(if name.is_empty() { "" } else { ": " }).excerpt(name);
            separator = ", ";
        }
        text.str(if separator.starts_with(',') { ")" } else { "" });
    }

    /// The first cause that applies.
    #[inline(always)]
    fn advice(&self) -> &'static str {
        let Verdict { missing, machine, simulated, .. } = self.verdict;
        let made_by = |vendor: &[u8]| same(&machine.vendor.0, vendor);
        if *simulated {
            return "CPUGUARD_SIMULATE is set. Unset it to check the real CPU.";
        }
        if self.arch.is_x86() {
            if machine.translator == Some(Translator::Rosetta) {
                return "Rosetta is translating this. Use the arm64 build, \
                        or on macOS 15 and later set ROSETTA_ADVERTISE_AVX=1.";
            } else if machine.translator.is_some() {
                return "An emulator is translating this. Use the arm64 build.";
            } else if missing.meets(x86::AMD_ONLY) && made_by(b"GenuineIntel") {
                return "This build is for AMD CPUs only.";
            } else if missing.meets(x86::INTEL_ONLY) && made_by(b"AuthenticAMD") {
                return "This build is for Intel CPUs only.";
            } else if missing.meets(machine.disabled) {
                return "The CPU has these, but the operating system has turned them off. \
                        Update it, or check its boot options.";
            } else if machine.hypervisor.is_some() {
                return "The virtual machine may be hiding these. \
                        Set its CPU type to \"host\", then power it off and on.";
            }
        }
        "This CPU lacks these instructions. Use another build."
    }

    /// Flags that drop all that is missing, when added after the build's own.
    #[inline(always)]
    fn write_rebuild(&self, level: &[u8], text: &mut Text) {
        let (table, missing) = (self.arch.table(), self.verdict.missing);
        if missing.meets(self.requirement.external) {
            return;
        }
        let is_apple = || same(until(until(self.record.get("target"), b'-').1, b'-').0, b"apple");
        let removable = self.requirement.named | table.crypto;
        let cpu: &[u8] = match self.arch {
            _ if removable.contains(missing) => b"",
            Arch::X86_64 | Arch::Powerpc64 => level,
            Arch::Aarch64 if is_apple() => b"apple-m1",
            Arch::Aarch64 => b"generic",
            Arch::Riscv64 => b"generic-rv64",
            Arch::X86 | Arch::Other => b"",
        };
        text.str("\nOr rebuild it with");
        let mut removed: Set = missing;
        if !cpu.is_empty() {
            text.str(" -Ctarget-cpu=").bytes(cpu);
            removed = missing & self.requirement.named;
        }
        if !removed.is_empty() {
            table.write(removed, ",-", text.str(" -Ctarget-feature=-"));
        }
        text.str(".");
    }
}
