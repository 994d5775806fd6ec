//! The registers and the memory at one point of a function.

use std::ops::Range;

use super::memory::{Cell, Memory};
use super::notes::Notes;
use super::value::{Kind, Value, mask};
use crate::analysis::decode::Convention;
use crate::analysis::decode::step::{Operand, REGISTERS, STACK_POINTER, VECTORS};

pub const GLIBC_LEAVES: u64 = 1 << 57;
pub const STACK: Range<u64> = 1 << 59..1 << 60;

/// In a mask of arguments, the words on the stack come after the registers.
pub const FIRST_ON_STACK: u64 = 32;

/// The checks that the way here depends on, with a bit for each.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Way {
    pub taken: u64,
    pub not_taken: u64,
    /// Those that tested a firm answer.
    pub firm: u64,
}

impl Way {
    pub fn is_behind_check(self) -> bool {
        (self.taken | self.not_taken) & self.firm != 0
    }
}

/// The parts of the stack that code which is not followed may write.
#[derive(Clone, Copy, PartialEq)]
pub struct Escaped {
    /// The end of the frame of the function that is under way.
    top: u64,
    /// Where the part starts within that frame, and where it does above.
    starts: [u64; 2],
}

impl Escaped {
    pub fn new(top: u64) -> Escaped {
        Escaped { top, starts: [top, STACK.end] }
    }

    pub fn add(&mut self, pointer: Value) {
        if let Some(address) = pointer.base().filter(|address| STACK.contains(address)) {
            let start = &mut self.starts[usize::from(address >= self.top)];
            *start = address.min(*start);
        }
    }

    /// With the parts of `other`, which may be a caller's or a callee's.
    pub fn join(mut self, other: Escaped) -> Escaped {
        let own = Some(other.starts[0]).filter(|&start| start < other.top && other.top >= self.top);
        own.into_iter().chain([other.starts[1]]).for_each(|start| self.add(Value::address(start)));
        self
    }

    pub fn has(self, address: u64) -> bool {
        address >= self.starts[usize::from(address >= self.top)]
    }
}

#[derive(Clone, PartialEq)]
pub struct State {
    pub registers: Box<[Value; REGISTERS]>,
    /// The stack, the vector registers, and the variables that were written on the way.
    pub memory: Memory,
    /// The baseline machine does not come here. Other CPUs do, which shows what depends on the CPU.
    pub is_dead: bool,
    pub way: Way,
    pub escaped: Escaped,
    /// How many branches on the way could have gone either way.
    pub guesses: u32,
}

impl State {
    /// `weak` has a bit for each argument that is a weak answer.
    pub fn at_entry(convention: &Convention, weak: u64) -> State {
        let mut registers = Box::new([Value::UNKNOWN; REGISTERS]);
        for &register in convention.arguments {
            registers[usize::from(register)].kind = Kind::Argument;
        }
        let top = STACK.start.midpoint(STACK.end);
        registers[usize::from(STACK_POINTER)] = Value::address(top - convention.pushed);
        let (memory, way) = (Memory::default(), Way::default());
        let mut state = State {
            registers,
            memory,
            is_dead: false,
            way,
            escaped: Escaped::new(top),
            guesses: 0,
        };
        let answer = Value { is_weak: true, ..Value::ANSWER };
        for bit in (0..64).filter(|bit| weak >> bit & 1 != 0) {
            match u64::checked_sub(bit, FIRST_ON_STACK) {
                Some(word) => state.put(Cell::new(top + 8 * word, 8, answer)),
                None => state.set(bit as u8, answer),
            }
        }
        state
    }

    pub fn get(&self, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => self.registers[usize::from(register)],
            Operand::Number(number) => Value::number(number),
            Operand::Address(address) => Value::address(address),
            Operand::Unknown => Value::UNKNOWN,
        }
    }

    pub fn set(&mut self, register: u8, value: Value) {
        self.registers[usize::from(register)] = value;
    }

    pub fn stack_pointer(&self) -> Value {
        self.get(Operand::Register(STACK_POINTER))
    }

    pub fn put(&mut self, cell: Cell) {
        let Value { known, asked, kind, .. } = cell.value;
        let is_of_use =
            (known | asked) & mask(cell.size) != 0 || matches!(kind, Kind::Argument | Kind::Inside);
        // A variable that is not here has the value that other functions gave it.
        self.memory.store(cell, is_of_use || cell.address < VECTORS);
    }

    /// Forgets the registers that a call may change.
    pub fn clobber(&mut self, convention: &Convention) {
        for register in (0..REGISTERS).filter(|register| convention.preserved >> register & 1 == 0)
        {
            self.registers[register] = Value::UNKNOWN;
        }
    }

    pub fn has_answer(&self) -> bool {
        let cells = self.memory.iter().map(|cell| &cell.value);
        self.registers.iter().chain(cells).any(|value| value.is_firm_answer())
    }

    /// Where two ways meet. `settled` gives a variable that a way has not written.
    pub fn merge(
        &self,
        other: &State,
        is_in_loop: bool,
        settled: impl Fn(u64, u8) -> Value,
        notes: &mut Notes,
    ) -> State {
        if self.is_dead && !other.is_dead {
            return other.merge(self, is_in_loop, settled, notes);
        }
        let (first, second, is_decided) = (self.way, other.way, self.is_dead != other.is_dead);
        let opposed = first.taken & second.not_taken | first.not_taken & second.taken;
        let (is_chosen, is_weak) =
            (is_decided || opposed != 0, !is_decided && opposed & first.firm == 0);
        let mut merge = |own: Value, other: Value| {
            if own == other {
                return own;
            }
            if self.is_dead {
                notes.dropped.extend([own, other].into_iter().filter_map(Value::image_base));
            }
            if !is_chosen {
                notes.merge(own, other);
                return if is_in_loop { own.widen(other) } else { own.join(other) };
            }
            if !self.is_dead && own.base() != other.base() {
                notes.reject(other, is_weak);
                (!is_decided).then(|| notes.reject(own, is_weak));
            }
            own.choose(other, is_decided, is_weak)
        };
        let mut registers = self.registers.clone();
        for (own, other) in
            registers.iter_mut().zip(&*other.registers).filter(|(own, other)| own != other)
        {
            *own = merge(*own, *other);
        }
        let memory = self.memory.merge(&other.memory, |range, cells| {
            let (address, size) = (range.start, (range.end - range.start) as u8);
            // A detector that has run before leaves what it wrote then.
            if let [Some(first), Some(second)] = cells
                && !is_chosen
                && first.is_initial != second.is_initial
                && (first.value.is_answer() || second.value.is_answer())
            {
                return Some(if first.is_initial { second } else { first });
            }
            let beneath =
                || if address < VECTORS { settled(address, size) } else { Value::UNKNOWN };
            let [own, other] =
                cells.map(|cell| cell.map_or_else(|| beneath().cut(size), |it| it.value));
            let cell = Cell::new(address, size, merge(own, other));
            (address < VECTORS || cell.value != Value::UNKNOWN.cut(size)).then_some(cell)
        });
        State {
            registers,
            memory,
            is_dead: self.is_dead,
            way: Way {
                taken: first.taken & second.taken,
                not_taken: first.not_taken & second.not_taken,
                firm: first.firm | second.firm,
            },
            escaped: self.escaped.join(other.escaped),
            guesses: if is_decided || is_in_loop {
                self.guesses
            } else {
                self.guesses.max(other.guesses)
            },
        }
    }
}
