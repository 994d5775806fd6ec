//! A machine as a value, whether it came from the live CPU, a dump or a pasted text.

use crate::feature::{Arch, Set};
use crate::text::{Text, starts, until};

/// A feature in neither `present` nor `absent` is unknown, and never causes a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Machine {
    pub present: Set,
    pub absent: Set,
    /// Absent although the CPU has it, because the OS has not enabled its registers.
    pub disabled: Set,
    pub vendor: Label<12>,
    pub brand: Label<48>,
    /// CPUID's signature for the hypervisor, if the system is a guest of one.
    pub hypervisor: Option<Label<12>>,
    pub translator: Option<Translator>,
}

/// What runs x86 code on an Arm CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Translator {
    Rosetta,
    Other,
}

/// A short name as the machine reports it, padded with NULs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Label<const N: usize>(pub [u8; N]);

impl<const N: usize> Label<N> {
    pub const EMPTY: Self = Label([0; N]);

    pub const fn new(name: &[u8]) -> Self {
        let mut label = Self::EMPTY;
        Text::new(&mut label.0).bytes(name);
        label
    }

    pub const fn bytes(&self) -> &[u8] {
        trimmed(&self.0)
    }
}

#[inline(never)]
const fn trimmed(label: &[u8]) -> &[u8] {
    let mut name = until(label, 0).0;
    while let [b' ', rest @ ..] | [rest @ .., b' '] = name {
        name = rest;
    }
    name
}

impl Machine {
    pub const UNKNOWN: Machine = Machine {
        present: Set::EMPTY,
        absent: Set::EMPTY,
        disabled: Set::EMPTY,
        vendor: Label::EMPTY,
        brand: Label::EMPTY,
        hypervisor: None,
        translator: None,
    };

    /// A machine with `features` and no others.
    pub fn with(arch: Arch, features: Set) -> Machine {
        Machine { present: features, absent: arch.table().all() - features, ..Machine::UNKNOWN }
    }

    /// Notes what one source says of `features`. Where several must agree, any "no" wins.
    pub fn learn(&mut self, features: Set, answer: Option<bool>) {
        self.absent |= features.when(answer == Some(false));
        self.present = (self.present | features.when(answer == Some(true))) - self.absent;
    }

    /// Treats the machine as having at most `features`.
    pub fn limit(&mut self, arch: Arch, features: Set) {
        self.learn(arch.table().all() - features, Some(false));
    }

    /// What code may safely use: present, as is all that the compiler takes it to imply.
    pub fn usable(&self, arch: Arch) -> Set {
        let table = arch.table();
        self.present - table.dependants(self.absent - table.invisible)
    }

    /// The common name of the hypervisor, or else its signature.
    pub fn hypervisor_name(&self) -> Option<&[u8]> {
        let signature = self.hypervisor.as_ref()?.bytes();
        let mut known: &[u8] = b"KVM=KVM\0TCG=QEMU\0Microsoft=Hyper-V\0VMware=VMware\0Xen=Xen\0\
            VBox=VirtualBox\0lrpepyh=Parallels\0prl=Parallels";
        while !known.is_empty() {
            let (entry, rest) = until(known, 0);
            let (prefix, name) = until(entry, b'=');
            if starts(signature, prefix) {
                return Some(name);
            }
            known = rest;
        }
        Some(signature)
    }
}
