//! What every decoder gives.

use cpuguard_rt::Set;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    Call,
    Jump,
    Branch,
    Return,
    /// A trap.
    Stop,
    /// Not an instruction that the decoder knows. It needs `UNREAD`, unless it is merely cut short.
    Invalid,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// Where it goes, or the address that it takes or accesses. Zero if that is not known.
    pub target: u64,
    pub features: Set,
    /// Any code that is compiled for a feature holds these: moves, zeroing and atomics.
    pub is_ordinary: bool,
    pub is_padding: bool,
    /// It asks the CPU what it has.
    pub is_probe: bool,
    pub effect: Effect,
}

/// What an instruction does to data. Only a detailed decoding is sure to fill it in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// Registers, one bit each.
    pub reads: u64,
    pub writes: u64,
    pub load: Option<Place>,
    pub store: Option<Place>,
    pub size: u8,
    /// It goes to the address in a register.
    pub is_indirect: bool,
    /// For a call: what its first few arguments point to.
    pub arguments: [Option<Place>; 4],
    /// The conditions under which the flags that it sets test a flag or a small enum.
    pub tests: u8,
    /// The condition of a branch or a conditional move.
    pub condition: u8,
}

pub const FLAGS: u64 = 1 << 63;
pub const EQUALITY: u8 = 1;
pub const SIGN: u8 = 2;
pub const ORDER: u8 = 4;
/// Enums of CPU tiers have no more variants than this.
pub const SMALL: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// An address, or a small number.
    Global(u64),
    Stack(u64),
    Elsewhere,
}

/// What each general register is known to hold.
#[derive(Clone, Copy, Default)]
pub struct Values {
    numbers: [u64; 32],
    pub(super) known: u32,
    on_stack: u32,
}

impl Instruction {
    /// Whether it goes on to `address`. Assembly may run from one listed function into the next.
    pub fn runs_into(&self, address: u64) -> bool {
        self.address + u64::from(self.length) == address
            && matches!(self.flow, Flow::Next | Flow::Branch)
            && !self.is_padding
    }
}

impl Values {
    pub fn get(&self, register: usize) -> Option<Place> {
        let place = if self.on_stack >> register & 1 != 0 { Place::Stack } else { Place::Global };
        (self.known >> register & 1 != 0).then(|| place(self.numbers[register]))
    }

    pub fn set(&mut self, register: usize, value: Option<Place>) {
        self.known &= !(1 << register);
        if let Some(place @ (Place::Global(number) | Place::Stack(number))) = value {
            self.numbers[register] = number;
            self.known |= 1 << register;
            self.on_stack = self.on_stack & !(1 << register)
                | u32::from(matches!(place, Place::Stack(_))) << register;
        }
    }
}

impl Place {
    pub fn plus(self, offset: u64) -> Place {
        match self {
            Place::Global(address) => Place::Global(address.wrapping_add(offset)),
            Place::Stack(address) => Place::Stack(address.wrapping_add(offset)),
            Place::Elsewhere => Place::Elsewhere,
        }
    }

    pub fn global(self) -> Option<u64> {
        if let Place::Global(address) = self { Some(address) } else { None }
    }
}

pub trait Decoder {
    fn decode(&mut self, address: u64, values: &mut Values) -> Instruction;
}
