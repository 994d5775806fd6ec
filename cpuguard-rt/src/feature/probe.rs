//! Where a machine reports a feature.

#[derive(Clone, Copy)]
pub struct Probe {
    /// On x86, four times the [`Leaf`] plus the register. Elsewhere, one of the words below.
    pub word: u8,
    /// Both must be set. They are the same bit for most features.
    pub bits: [u8; 2],
    /// On x86, a [`State`]. Elsewhere, [`ALWAYS`] or a version from [`since`].
    pub gate: u8,
}

impl Probe {
    /// For features that nothing reports.
    pub const NONE: Probe = Probe { word: u8::MAX, bits: [0; 2], gate: 0 };

    pub const fn mask(self) -> u64 {
        1 << (self.bits[0] % 64) | 1 << (self.bits[1] % 64)
    }
}

pub const EAX: usize = 0;
pub const EBX: usize = 1;
pub const ECX: usize = 2;
pub const EDX: usize = 3;

/// The leaves that hold feature bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaf {
    Basic,
    Structured,
    Extended,
    SavedState,
    Structured1,
    KeyLocker,
    Tiles,
    Avx10,
}

/// The register state that the OS must have enabled for a feature to work.
#[derive(Clone, Copy)]
pub enum State {
    Any,
    Xsave,
    Avx,
    Avx512,
    Amx,
    Apx,
}

pub const fn bit(leaf: Leaf, register: usize, bit: u8, state: State) -> Probe {
    Probe { word: leaf as u8 * 4 + register as u8, bits: [bit; 2], gate: state as u8 }
}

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
