//! Decodes CPUID and XCR0.

use super::value::{Label, Machine, Translator};
use crate::feature::Set;
use crate::feature::probe::{EAX, EBX, ECX, EDX, Leaf};
use crate::feature::x86::{AVX, BMI1, BMI2, KL, RTM, TABLE, WIDEKL};
use crate::text::starts;

pub type Registers = [u32; 4];

const EXTENDED: u32 = 0x8000_0000;
const HYPERVISOR: u32 = 0x4000_0000;
const OSXSAVE: u32 = 1 << 27;

/// The XCR0 bits of a probe's state. Bit 0 is always set when XCR0 can be read at all.
const fn state_bits(state: u8) -> u32 {
    let bits = [0, 0x1, 0x6, 0xe6, 0x6_0000, 0x8_0000, 0, 0];
    bits[state as usize % 8]
}

/// A source of CPUID answers: the live CPU or a recording.
pub trait Cpu {
    /// `None` if a recording lacks the leaf.
    fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<Registers>;

    /// Only called when CPUID reports OSXSAVE: the instruction faults otherwise.
    fn xcr0(&self) -> u32;

    /// An earlier answer that is cheaper than asking again. In a virtual machine CPUID traps.
    fn cached(&self, _leaf: Leaf) -> Option<Registers> {
        None
    }

    /// Whether it is known, without asking, that this is a 64-bit CPU.
    fn in_long_mode(&self) -> bool {
        false
    }
}

/// Reads leaves, with zeros above the last one, where Intel repeats another leaf's data.
struct Leaves<'a, C> {
    cpu: &'a C,
    last_basic: Option<u32>,
}

impl<C: Cpu> Leaves<'_, C> {
    fn read(&mut self, leaf: Leaf) -> Option<Registers> {
        self.cpu.cached(leaf).or_else(|| self.ask(leaf))
    }

    #[inline(never)]
    fn ask(&mut self, leaf: Leaf) -> Option<Registers> {
        let (number, subleaf) = match leaf {
            Leaf::Basic => return self.cpu.cpuid(1, 0),
            Leaf::Extended => {
                // Long mode is itself reported in this leaf, so 64-bit CPUs have it.
                let exists = self.cpu.in_long_mode() || has_extended(self.cpu, EXTENDED + 1);
                return if exists { self.cpu.cpuid(EXTENDED + 1, 0) } else { Some([0; 4]) };
            }
            Leaf::Structured => (7, 0),
            Leaf::Structured1 => (7, 1),
            Leaf::SavedState => (0xd, 1),
            Leaf::KeyLocker => (0x19, 0),
            Leaf::Tiles => (0x1e, 1),
            Leaf::Avx10 => (0x24, 0),
        };
        if self.last_basic.is_none() {
            self.last_basic = Some(self.cpu.cpuid(0, 0)?[EAX]);
        }
        if Some(number) > self.last_basic { Some([0; 4]) } else { self.cpu.cpuid(number, subleaf) }
    }

    /// Reads a leaf that holds junk unless another one announces it.
    fn read_if(&mut self, announced: Option<bool>, leaf: Leaf) -> Option<Registers> {
        if announced? { self.read(leaf) } else { Some([0; 4]) }
    }
}

fn has_extended(cpu: &impl Cpu, leaf: u32) -> bool {
    // Pentium II and III answer with cache descriptors, which have the top bit clear.
    cpu.cpuid(EXTENDED, 0).is_some_and(|last| (leaf..HYPERVISOR + EXTENDED).contains(&last[EAX]))
}

fn bit(registers: Option<Registers>, register: usize, bit: u32) -> Option<bool> {
    Some(registers?[register % 4] >> bit & 1 != 0)
}

pub fn features(cpu: &impl Cpu) -> Machine {
    let mut source = Leaves { cpu, last_basic: None };
    let Some(basic) = source.read(Leaf::Basic) else { return Machine::UNKNOWN };
    let structured = source.read(Leaf::Structured);
    let structured1 = source.read_if(structured.map(|leaf| leaf[EAX] >= 1), Leaf::Structured1);
    let has_tiles1 = match bit(structured, EDX, 24) {
        Some(true) => cpu.cpuid(0x1e, 0).map(|leaf| leaf[EAX] >= 1),
        other => other,
    };
    let leaves = [
        Some(basic),
        structured,
        source.read(Leaf::Extended),
        source.read_if(bit(Some(basic), ECX, 26), Leaf::SavedState),
        structured1,
        source.read_if(bit(structured, ECX, 23), Leaf::KeyLocker),
        source.read_if(has_tiles1, Leaf::Tiles),
        source
            .read_if(bit(structured1, EDX, 19), Leaf::Avx10)
            .map(|leaf| [0, (2 << (leaf[EBX] & 0xff).min(30)) - 1, 0, 0]),
    ];
    let xcr0 = if basic[ECX] & OSXSAVE != 0 { cpu.xcr0() } else { 0 };
    let has_avx = basic[ECX] & 1 << 28 != 0;

    let mut machine = Machine::UNKNOWN;
    let mut feature = Set(1);
    for probe in TABLE.probes {
        if let Some(&leaf) = leaves.get(usize::from(probe.word / 4)) {
            let state = state_bits(probe.gate);
            let enabled = xcr0 & state == state;
            // Hypervisors that hide AVX often leave the bits of its extensions set.
            let in_cpu = match has_avx || state & 0x4 == 0 {
                true => bit(leaf, probe.word.into(), u32::from(probe.bits[0] % 32)),
                false => Some(false),
            };
            match in_cpu {
                Some(true) if enabled => machine.present |= feature,
                Some(true) => machine.disabled |= feature,
                None if enabled => {}
                _ => machine.absent |= feature,
            }
        }
        feature = Set(feature.0 << 1);
    }

    // Erratum SKL052: Skylake Pentiums and Celerons, which lack AVX, claim BMI and fault on it.
    let skylake_client = matches!(basic[EAX] & 0xfff_0ff0, 0x4_06e0 | 0x5_06e0);
    let faulty = (BMI1 | BMI2).when(skylake_client && !has_avx)
        | RTM.when(bit(structured, EDX, 11) == Some(true)) // RTM_ALWAYS_ABORT
        | WIDEKL.when(machine.absent.meets(KL));
    machine.learn(faulty | machine.disabled, Some(false));
    machine
}

/// Adds the names that a message needs. They cost several more CPUIDs than a verdict does.
pub fn identify(cpu: &impl Cpu, machine: &mut Machine) {
    let read = |leaf, order: &[usize], name: &mut [u8]| {
        let registers = cpu.cpuid(leaf, 0).unwrap_or_default();
        for (at, byte) in name.iter_mut().enumerate() {
            let register = order.get(at / 4).map_or(0, |&register| registers[register % 4]);
            *byte = (register >> (at % 4 * 8)) as u8;
        }
    };
    read(0, &[EBX, EDX, ECX], &mut machine.vendor.0);
    if has_extended(cpu, EXTENDED + 4) {
        for part in 0..3 {
            let rest = machine.brand.0.get_mut(part * 16..).unwrap_or_default();
            read(EXTENDED + 2 + part as u32, &[EAX, EBX, ECX, EDX], rest);
        }
    }
    if bit(cpu.cpuid(1, 0), ECX, 31) == Some(true) {
        let mut signature = Label::EMPTY;
        read(HYPERVISOR, &[EBX, ECX, EDX], &mut signature.0);
        // Ordinary Windows runs in Hyper-V's root partition, the one that may create others.
        let is_root = starts(&signature.0, b"Microsoft Hv")
            && bit(cpu.cpuid(HYPERVISOR + 3, 0), EBX, 0) == Some(true);
        machine.hypervisor = (!is_root).then_some(signature);
    }
    machine.translator = translator(machine);
}

/// Recognises translators by the names that they report.
pub fn translator(machine: &Machine) -> Option<Translator> {
    let brand = machine.brand.bytes();
    if starts(brand, b"VirtualApple") {
        return Some(Translator::Rosetta);
    }
    let is_fex = machine.hypervisor.is_some_and(|signature| starts(&signature.0, b"FEXI"));
    (is_fex || starts(brand, b"Box64")).then_some(Translator::Other)
}

/// A requirement as register masks, so that the usual pass reads no table and no spare leaf.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Masks {
    leaves: [Registers; 5],
    xcr0: u32,
    /// False if a feature needs more than a bit test.
    sufficient: bool,
}

impl Masks {
    pub const fn new(mut required: Set) -> Masks {
        let sufficient = !required.meets(RTM);
        let mut masks = Masks { leaves: [[0; 4]; 5], xcr0: 0, sufficient };
        // With AVX, the BMI erratum is ruled out.
        required = required.or(AVX.when(required.meets(BMI1.or(BMI2))));
        while let Some(row) = required.pop() {
            let probe = TABLE.probes[row];
            let (leaf, register) = (probe.word as usize / 4, probe.word as usize % 4);
            if leaf < masks.leaves.len() {
                masks.leaves[leaf][register] |= probe.mask() as u32;
            } else {
                masks.sufficient = false;
            }
            masks.xcr0 |= state_bits(probe.gate);
        }
        if !matches!(masks.leaves[Leaf::Structured1 as usize], [0, 0, 0, 0]) {
            masks.leaves[Leaf::Structured as usize][EAX] = 1;
        }
        if masks.xcr0 != 0 {
            masks.leaves[Leaf::Basic as usize][ECX] |= OSXSAVE;
        }
        masks
    }

    /// True if the CPU surely has it all. False calls for [`features`], not for a refusal.
    #[inline(always)]
    pub fn pass(&self, cpu: &impl Cpu) -> bool {
        use Leaf::*;
        let mut source = Leaves { cpu, last_basic: None };
        for (&leaf, mask) in
            [Basic, Structured, Extended, SavedState, Structured1].iter().zip(&self.leaves)
        {
            if *mask != [0; 4] {
                let Some(mut found) = source.read(leaf) else { return false };
                // Leaf 7 counts its subleaves here.
                found[EAX] |= u32::from(leaf == Structured && found[EAX] != 0);
                if found.iter().zip(mask).any(|(found, mask)| mask & !found != 0) {
                    return false;
                }
            }
        }
        self.sufficient && (self.xcr0 == 0 || cpu.xcr0() & self.xcr0 == self.xcr0)
    }
}
