//! What `cpuid` and `xgetbv` give on a CPU with exactly a model's features.
//!
//! The layouts are those of Intel's SDM (volume 2A, CPUID) and AMD's APM (volume 3, appendix E).

use std::collections::HashMap;

use cpuguard_rt::Set;
use cpuguard_rt::feature::probe::{EAX, EBX, ECX, EDX, Leaf};
use cpuguard_rt::feature::x86::{self, *};

const INTEL: &[u8; 12] = b"GenuineIntel";
const AMD: &[u8; 12] = b"AuthenticAMD";

/// Some libraries choose by the vendor, family and model. A CPU takes those of the first real one
/// here whose features it has.
const IDENTITIES: [(&[Set], &[u8; 12], u32, &str); 12] = [
    (&[SSE4A, V4], AMD, 0xa1_0f11, "Zen 4"),
    (&[SSE4A, V3], AMD, 0x80_0f12, "Zen"),
    (&[XOP], AMD, 0x60_0f12, "Bulldozer"),
    (&[SSE4A], AMD, 0x10_0f23, "K10"),
    (&[V4], INTEL, 0x5_0654, "Skylake-SP"),
    (&[V3], INTEL, 0x3_06c3, "Haswell"),
    (&[V2, AVX], INTEL, 0x2_06a7, "Sandy Bridge"),
    (&[V2], INTEL, 0x1_06a5, "Nehalem"),
    (&[SSE4_1], INTEL, 0x1_067a, "Penryn"),
    (&[SSSE3], INTEL, 0x6fb, "Merom"),
    (&[SSE3], INTEL, 0xf41, "Nocona"),
    (&[], AMD, 0xf5a, "K8"),
];

/// The type, level, ways and KiB of each cache. All have lines of 64 bytes.
const CACHES: [(u32, u32, u32, u32); 4] =
    [(1, 1, 8, 32), (2, 1, 8, 32), (3, 2, 8, 256), (3, 3, 16, 8192)];

pub struct Cpu {
    features: Set,
    vendor: &'static [u8; 12],
    signature: u32,
    brand: String,
    /// Each of the machine's CPUs is a core of one package.
    cores: u32,
    /// The real CPU's answers, which are slow to get in a virtual machine.
    real: HashMap<(u32, u32), [u32; 4]>,
}

fn words(text: &[u8]) -> [u32; 4] {
    let byte = |at: usize| text.get(at).copied().unwrap_or(0);
    std::array::from_fn(|word| u32::from_le_bytes(std::array::from_fn(|at| byte(4 * word + at))))
}

impl Cpu {
    pub fn new(features: Set, cores: u32) -> Cpu {
        let suits = |needs: &[Set]| needs.iter().all(|&it| features.contains(it));
        let (_, vendor, signature, name) =
            IDENTITIES.into_iter().find(|it| suits(it.0)).expect("the last needs nothing");
        let brand = format!("{name}, rehearsed by cpuguard");
        Cpu { features, vendor, signature, brand, cores, real: HashMap::new() }
    }

    pub fn has_xgetbv(&self) -> bool {
        self.features.contains(XSAVE)
    }

    pub fn xcr0(&self) -> u32 {
        crate::base::machine::xcr0(self.features)
    }

    fn real(&mut self, leaf: u32, subleaf: u32) -> [u32; 4] {
        *self.real.entry((leaf, subleaf)).or_insert_with(|| {
            let it = std::arch::x86_64::__cpuid_count(leaf, subleaf);
            [it.eax, it.ebx, it.ecx, it.edx]
        })
    }

    /// The bits of its features in a leaf, with `rest`.
    fn flags(&self, leaf: Leaf, mut rest: [u32; 4]) -> [u32; 4] {
        for probe in self.features.rows().map(|row| x86::TABLE.probes[row]) {
            if probe.word / 4 == leaf as u8 {
                rest[usize::from(probe.word % 4)] |= probe.mask() as u32;
            }
        }
        rest
    }

    /// `core` gives the number of the CPU that asks.
    pub fn cpuid(&mut self, leaf: u32, subleaf: u32, core: impl FnOnce() -> u32) -> [u32; 4] {
        let (has, others) = (|set| self.features.meets(set), self.cores - 1);
        let (is_intel, id_bits) = (self.vendor == INTEL, self.cores.next_power_of_two().ilog2());
        let [first, second, third, _] = words(self.vendor);
        match (leaf, subleaf) {
            (0, _) => [if has(AMX_TILE | AVX10_1 | KL) { 0x24 } else { 0xd }, first, third, second],
            (1, _) => {
                // What every x86-64 CPU has, and the bit that makes the count of cores valid.
                const COMMON: u32 = 0x178b_fbff;
                let layout = core() << 24 | (1 << id_bits).min(255) << 16 | 8 << 8;
                let is_enabled = u32::from(has(XSAVE)) << 27;
                self.flags(Leaf::Basic, [self.signature, layout, is_enabled, COMMON])
            }
            // The descriptors of `CACHES`.
            (2, _) if is_intel => [0x2130_2c01, 0xe4, 0, 0],
            (4, 0..4) if is_intel => {
                let (kind, level, ways, size) = CACHES[subleaf as usize];
                let sharers = if level == 3 { (1 << id_bits) - 1 } else { 0 };
                let first = ((1 << id_bits) - 1).min(63) << 26 | sharers << 14 | 1 << 8;
                [first | level << 5 | kind, (ways - 1) << 22 | 63, size * 16 / ways - 1, 0]
            }
            (7, 0) => self.flags(Leaf::Structured, [1, 0, u32::from(has(KL)) << 23, 0]),
            (7, 1) => self.flags(Leaf::Structured1, [0, 0, 0, u32::from(has(AVX10_1)) << 19]),
            (0xb, 0) => [0, 1, 0x100, core()],
            (0xb, 1) => [id_bits, self.cores, 0x201, core()],
            (0xb, _) => [0, 0, subleaf & 0xff, core()],
            // The real CPU runs `xsave`, so programs must make room for all that it may write.
            (0xd, _) if has(XSAVE) => {
                let mut answer = self.real(leaf, subleaf);
                match subleaf {
                    0 => (answer[EAX], answer[EDX]) = (self.xcr0(), 0),
                    1 => answer = self.flags(Leaf::SavedState, [0, answer[EBX], 0, 0]),
                    _ => {}
                }
                answer
            }
            (0x19, _) => self.flags(Leaf::KeyLocker, [0; 4]),
            (0x1e, 1) => self.flags(Leaf::Tiles, [0; 4]),
            (0x1e, 0) if has(AMX_TILE) => [1, self.real(leaf, 0)[EBX], 0, 0],
            (0x1d, _) if has(AMX_TILE) => self.real(leaf, subleaf),
            (0x24, 0) if has(AVX10_1) => [0, 7 << 16 | (1 + u32::from(has(AVX10_2))), 0, 0],
            (0x8000_0000, _) if is_intel => [0x8000_0008, 0, 0, 0],
            (0x8000_0000, _) => [0x8000_0008, first, third, second],
            // SYSCALL, NX and long mode.
            (0x8000_0001, _) => self.flags(Leaf::Extended, [0, 0, 0, 0x2010_0800]),
            (0x8000_0002..=0x8000_0004, _) => {
                let start = 16 * (leaf - 0x8000_0002) as usize;
                words(self.brand.as_bytes().get(start..).unwrap_or_default())
            }
            // `CACHES` again, in AMD's form.
            (0x8000_0005, _) if !is_intel => [0, 0, 0x2008_0140, 0x2008_0140],
            (0x8000_0006, _) => [0, 0, 0x0100_6140, if is_intel { 0 } else { 0x0040_8140 }],
            // Whether the time stamp counter is steady, and the widths of addresses.
            (0x8000_0007, _) => [0, 0, 0, self.real(leaf, 0)[EDX] & 1 << 8],
            (0x8000_0008, _) => {
                let mut answer = [self.real(leaf, 0)[EAX], 0, 0, 0];
                answer[ECX] = if is_intel { 0 } else { id_bits << 12 | others.min(255) };
                answer
            }
            _ => [0; 4],
        }
    }
}

#[test]
fn the_guards_decoder_reads_back_exactly_the_features() {
    use cpuguard_rt::machine::x86 as decoder;
    struct Asked(std::cell::RefCell<Cpu>);
    impl decoder::Cpu for Asked {
        fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
            Some(self.0.borrow_mut().cpuid(leaf, subleaf, || 0))
        }
        fn xcr0(&self) -> u32 {
            self.0.borrow().xcr0()
        }
    }
    let (table, mut random) = (&x86::TABLE, fastrand::Rng::with_seed(8));
    for _ in 0..2000 {
        let extra: Set = table.all().each().filter(|_| random.u8(..20) == 0).collect();
        let features = table.close(extra | table.level_sets[random.usize(..4)]) - table.invisible;
        let features = features | XSAVE.when(features.meets(AVX | AMX_TILE | APXF));
        let read =
            decoder::features(&Asked(Cpu::new(features, 4).into())).present - table.invisible;
        assert_eq!(Vec::from_iter(table.names(read)), Vec::from_iter(table.names(features)));
    }
}
