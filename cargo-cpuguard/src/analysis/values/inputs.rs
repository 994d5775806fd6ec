//! Which of its arguments a function reads. Other registers hold leftovers, which mean nothing to it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::analysis::body::Body;
use crate::analysis::decode::step::{Operand, Operator, Probe, REGISTERS, STACK_POINTER, Step};
use crate::analysis::decode::{Convention, Flow};
use crate::analysis::program::Program;

/// How many wrappers in a row are looked through. A callee beyond them may read any argument.
const WRAPPER_BUDGET: usize = 4;
/// So may one with more instructions than this.
const SIZE_BUDGET: u32 = 2000;
/// Set in every mask that has been worked out.
const IS_KNOWN: u64 = 1 << 63;

pub struct Inputs<'a> {
    program: &'a Program<'a>,
    convention: &'static Convention,
    /// For each function, by how many wrappers have been looked through.
    masks: Vec<[AtomicU64; WRAPPER_BUDGET]>,
}

impl<'a> Inputs<'a> {
    pub fn new(program: &'a Program, convention: &'static Convention) -> Inputs<'a> {
        let masks = program.functions.iter().map(|_| Default::default()).collect();
        Inputs { program, convention, masks }
    }

    /// A bit for each register. The stack pointer's stands for arguments on the stack.
    pub fn of(&self, function: usize) -> u64 {
        self.through(function, 0)
    }

    fn all(&self) -> u64 {
        self.convention.arguments.iter().fold(1 << STACK_POINTER, |all, it| all | 1 << it)
    }

    fn through(&self, function: usize, depth: usize) -> u64 {
        let is_small = self.program.functions[function].instructions <= SIZE_BUDGET;
        let Some(mask) = self.masks[function].get(depth).filter(|_| is_small) else {
            return self.all();
        };
        if mask.load(Relaxed) == 0 {
            mask.store(self.find(function, depth) | IS_KNOWN, Relaxed);
        }
        mask.load(Relaxed)
    }

    fn find(&self, function: usize, depth: usize) -> u64 {
        let (program, all) = (self.program, self.all());
        let body = Body::new(program, &program.functions[function]);
        // For each block, the arguments that may still be there.
        let mut entering = vec![None; body.blocks.len()];
        entering.iter_mut().take(1).for_each(|it| *it = Some((all, Offsets::new())));
        let mut read = 0;
        for &block in &body.order {
            let Some((mut intact, mut offsets)) = entering[block].take() else { continue };
            for at in body.blocks[block].instructions.clone() {
                for step in body.steps.of(at) {
                    let (reads, writes) = registers(step);
                    read |= reads & intact & !(1 << STACK_POINTER);
                    read |= u64::from(offsets.loads_argument(step)) << STACK_POINTER;
                    intact &= !writes;
                }
                let it = &body.instructions[at];
                let is_tail_call = it.flow == Flow::Jump && body.blocks[block].leaves;
                if it.flow == Flow::Call || is_tail_call {
                    let passed =
                        intact & !(1 << STACK_POINTER) | u64::from(is_tail_call) << STACK_POINTER;
                    let callee = program
                        .function_at(it.target)
                        .filter(|_| passed & !read != 0 && body.blocks[block].returns);
                    read |= callee.map_or(0, |callee| passed & self.through(callee, depth + 1));
                    intact = 0;
                }
            }
            for &next in &body.blocks[block].successors {
                entering[next].get_or_insert((0, offsets)).0 |= intact;
            }
        }
        read
    }
}

/// For each register that points into the frame, its offset from the stack's first top.
#[derive(Clone, Copy)]
struct Offsets([Option<i32>; REGISTERS]);

impl Offsets {
    fn new() -> Offsets {
        Offsets(std::array::from_fn(|register| {
            (register == usize::from(STACK_POINTER)).then_some(0)
        }))
    }

    fn sum(&self, base: Operand, addend: u64) -> Option<i32> {
        let Operand::Register(register) = base else { return None };
        Some(self.0[usize::from(register)]?.wrapping_add(addend as i32))
    }

    /// Takes the step, and says whether it reads the caller's frame.
    fn loads_argument(&mut self, step: &Step) -> bool {
        let (to, offset, loads) = match *step {
            Step::Load { to, base, offset, .. } => (to, None, self.sum(base, offset) >= Some(0)),
            Step::Copy { to, from, .. } => (to, self.sum(from, 0), false),
            Step::Compute { to, operator, left, right, .. } => match (operator, right) {
                (Operator::Add, Operand::Number(by)) => (to, self.sum(left, by), false),
                (Operator::Subtract, Operand::Number(by)) => {
                    (to, self.sum(left, by.wrapping_neg()), false)
                }
                _ => (to, None, false),
            },
            _ => return false,
        };
        self.0[usize::from(to)] = offset;
        loads
    }
}

/// Those that a step reads, and those that it writes.
fn registers(step: &Step) -> (u64, u64) {
    let bit = |operand| if let Operand::Register(register) = operand { 1 << register } else { 0 };
    match *step {
        Step::Copy { to, from, .. } => (bit(from), 1 << to),
        Step::Compute { to, left, right, .. } => (bit(left) | bit(right), 1 << to),
        Step::Holds { to, .. } => (0, 1 << to),
        Step::Select { to, yes, no, .. } => (bit(yes) | bit(no), 1 << to),
        Step::Load { to, base, .. } => (bit(base), 1 << to),
        Step::Store { from, base, .. } => (bit(from) | bit(base), 0),
        Step::Fill { to, from, .. } => (1 << to | 1 << from, 0),
        Step::Ask(Probe::Cpuid) => (0b11, 0b1111),
        Step::Go(target) => (bit(target), 0),
        Step::Ask(_) | Step::If(_) => (0, 0),
    }
}
