//! What instructions do to data, in a few steps that are the same for every architecture.

/// The general registers come first, by their own numbers.
pub type Register = u8;

pub const STACK_POINTER: Register = 31;
/// Holds the four bits below, as on Arm: the carry is set if a subtraction does not borrow.
pub const FLAGS: Register = 32;
/// For values within one instruction.
pub const SCRATCH: [Register; 4] = [33, 34, 35, 36];
pub const REGISTERS: usize = 37;

pub const NEGATIVE: u64 = 8;
pub const ZERO: u64 = 4;
pub const CARRY: u64 = 2;
pub const OVERFLOW: u64 = 1;

/// Vector registers are memory at this address, which no image has. Only their low 16 bytes count.
pub const VECTORS: u64 = 1 << 58;

/// A vector register that no instruction names.
pub(super) const SPARE_VECTOR: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(Register),
    Number(u64),
    Address(u64),
    /// Data of no interest.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftSigned,
    /// The flags of a subtraction.
    Compare,
    /// The flags of an `And`.
    Test,
    /// The flags of some other arithmetic, from its result on the left. The carry is not known.
    FlagsOf,
    /// Any other function of the two.
    Mix,
}

/// Arm's conditions, in the order of their encodings. Each has an opposite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotBelow,
    Negative,
    Overflow,
    Above,
    NotLess,
    Greater,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// It takes and gives x86's first four registers.
    Cpuid,
    Xgetbv,
    /// Something about the CPU whose value is not modelled, such as an Arm ID register.
    Other(Register),
    /// The value of a key in the auxiliary vector, which the program reads by itself.
    Auxiliary(Register, u64),
    /// The flag that the helpers for outline atomics read.
    HasLse(Register),
}

/// Sizes are in bytes. A result is extended with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Copy {
        to: Register,
        from: Operand,
        size: u8,
    },
    Compute {
        to: Register,
        operator: Operator,
        left: Operand,
        right: Operand,
        size: u8,
    },
    /// Gives one or zero.
    Holds {
        to: Register,
        flags: Register,
        condition: Condition,
        is_opposite: bool,
    },
    Select {
        to: Register,
        test: Register,
        yes: Operand,
        no: Operand,
        size: u8,
    },
    Load {
        to: Register,
        base: Operand,
        offset: u64,
        size: u8,
    },
    Store {
        from: Operand,
        base: Operand,
        offset: u64,
        size: u8,
    },
    /// Sets `length` bytes to the low byte of `from`, or with `is_copy` to those that it points to.
    Fill {
        to: Register,
        from: Register,
        length: Register,
        is_copy: bool,
    },
    Ask(Probe),
    /// The branch is taken if the register holds one.
    If(Register),
    /// Where a call or a jump goes.
    Go(Operand),
}

/// The steps of a function's instructions.
#[derive(Default)]
pub struct Steps {
    all: Vec<Step>,
    ends: Vec<u32>,
}

impl Steps {
    pub fn of(&self, instruction: usize) -> &[Step] {
        let start = instruction.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.all[start as usize..self.ends[instruction] as usize]
    }

    pub fn end_instruction(&mut self) {
        self.ends.push(self.all.len() as u32);
    }

    pub fn push(&mut self, step: Step) {
        self.all.push(step);
    }

    pub(super) fn copy(&mut self, to: Register, from: Operand, size: u8) -> Operand {
        self.push(Step::Copy { to, from, size });
        Operand::Register(to)
    }

    pub(super) fn compute(
        &mut self,
        to: Register,
        operator: Operator,
        [left, right]: [Operand; 2],
        size: u8,
    ) -> Operand {
        self.push(Step::Compute { to, operator, left, right, size });
        Operand::Register(to)
    }

    /// Extends the low `bits` of `from` with their sign.
    pub(super) fn extend(&mut self, to: Register, from: Operand, bits: u64, size: u8) -> Operand {
        let rest = Operand::Number(64 - bits);
        let high = self.compute(to, Operator::ShiftLeft, [from, rest], 8);
        let whole = self.compute(to, Operator::ShiftSigned, [high, rest], 8);
        if size < 8 { self.copy(to, whole, size) } else { whole }
    }

    pub(super) fn load(&mut self, to: Register, (base, offset): Place, size: u8) -> Operand {
        self.push(Step::Load { to, base, offset, size });
        Operand::Register(to)
    }

    pub(super) fn store(&mut self, from: Operand, (base, offset): Place, size: u8) {
        self.push(Step::Store { from, base, offset, size });
    }

    /// Copies any number of bytes. The first scratch register is spared, for the address.
    pub(super) fn transfer(&mut self, to: Place, from: Place, size: u64) {
        for at in (0..size).step_by(8) {
            let size = (size - at).min(8) as u8;
            let part = match at {
                ..16 => self.load(SCRATCH[3], further(from, at), size),
                _ if is_vector(to) => return,
                _ => Operand::Unknown,
            };
            self.store(part, further(to, at), size);
        }
    }

    /// Leaves in `to` some function of itself and of `size` bytes at `from`.
    pub(super) fn mix_in(&mut self, to: Register, from: Place, size: u64) {
        for at in (0..size.min(16)).step_by(8) {
            let part = self.load(SCRATCH[3], further(from, at), (size - at).min(8) as u8);
            self.compute(to, Operator::Mix, [Operand::Register(to), part], 8);
        }
    }

    pub(super) fn fill(&mut self, to: Place, with: Operand, size: u64) {
        for at in (0..size.min(if is_vector(to) { 16 } else { 64 })).step_by(8) {
            self.store(with, further(to, at), (size - at).min(8) as u8);
        }
    }
}

/// A base and an offset.
pub(super) type Place = (Operand, u64);

pub(super) fn vector(number: usize) -> Place {
    (Operand::Address(VECTORS), 16 * number as u64)
}

pub(super) fn further((base, offset): Place, by: u64) -> Place {
    (base, offset.wrapping_add(by))
}

fn is_vector(place: Place) -> bool {
    place.0 == Operand::Address(VECTORS)
}
