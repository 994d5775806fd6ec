//! One function's control flow.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::decode::{FLAGS, Flow, Instruction, Place, follow};
use super::program::{Function, Program};
use crate::binary::image::Image;

pub struct Block {
    pub instructions: Range<usize>,
    pub successors: Vec<usize>,
    pub predecessors: Vec<usize>,
    /// It may return, or jump to another function.
    pub leaves: bool,
}

pub struct Body {
    /// By address.
    pub instructions: Vec<Instruction>,
    /// The first is the entry.
    pub blocks: Vec<Block>,
}

impl Body {
    /// `None` for a function too large for the analyses whose time is not linear.
    pub fn new(program: &Program, function: &Function) -> Option<Body> {
        const MOST_INSTRUCTIONS: u32 = 200_000;
        if !(1..=MOST_INSTRUCTIONS).contains(&function.instructions) {
            return None;
        }
        let mut instructions = Vec::with_capacity(function.instructions as usize);
        follow(program.image, function.range.clone(), function.is_whole, true, |instruction| {
            instructions.push(*instruction)
        });
        instructions.sort_unstable_by_key(|instruction| instruction.address);
        let position = |address| {
            instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
        };
        let jump = |instruction: &Instruction| {
            matches!(instruction.flow, Flow::Jump | Flow::Branch)
                .then(|| position(instruction.target))?
        };
        let falls_through =
            Vec::from_iter(instructions.iter().enumerate().map(|(at, instruction)| {
                let next = instruction.address + u64::from(instruction.length);
                let goes_on = matches!(instruction.flow, Flow::Next | Flow::Branch)
                    || instruction.flow == Flow::Call && !program.never_returns(instruction.target);
                goes_on && instructions.get(at + 1).is_some_and(|other| other.address == next)
            }));

        let tables = jump_tables(program.image, &instructions);
        let ends = (0..instructions.len())
            .filter(|&at| !falls_through[at] || instructions[at].flow == Flow::Branch)
            .map(|at| at + 1);
        let mut starts = Vec::from_iter(
            instructions
                .iter()
                .filter_map(jump)
                .chain(ends)
                .chain(tables.values().flatten().copied())
                .chain([0]),
        );
        starts.sort_unstable();
        starts.dedup();
        let block_at = |at: usize| starts.partition_point(|&start| start < at);
        let mut blocks = Vec::from_iter(starts.windows(2).map(|bounds| {
            let last = &instructions[bounds[1] - 1];
            let successors = falls_through[bounds[1] - 1]
                .then_some(bounds[1])
                .into_iter()
                .chain(jump(last))
                .chain(tables.get(&(bounds[1] - 1)).into_iter().flatten().copied())
                .map(block_at)
                .collect();
            let leaves = last.flow == Flow::Return
                || last.runs_into(function.range.end)
                || matches!(last.flow, Flow::Jump | Flow::Branch)
                    && jump(last).is_none()
                    && !tables.contains_key(&(bounds[1] - 1));
            Block {
                instructions: bounds[0]..bounds[1],
                successors,
                predecessors: Vec::new(),
                leaves,
            }
        }));
        link(&mut blocks, &instructions);
        (!blocks.is_empty()).then_some(Body { instructions, blocks })
    }

    pub fn of(&self, block: usize) -> &[Instruction] {
        &self.instructions[self.blocks[block].instructions.clone()]
    }

    /// Whether the block ends by testing what could be a stored answer about the CPU: a bit, a
    /// flag or a small enum.
    pub fn tests_flag(&self, block: usize) -> bool {
        let last = self.of(block).len() - 1;
        self.blocks[block].successors.len() + usize::from(self.blocks[block].leaves) > 1
            && (self.of(block)[last].flow == Flow::Jump || self.depends_on_flag(block, last))
    }

    /// The same, for a conditional instruction within a block.
    pub fn depends_on_flag(&self, block: usize, at: usize) -> bool {
        let (before, condition) = (&self.of(block)[..=at], self.of(block)[at].effect.condition);
        // Flags that were set in an earlier block serve a second branch, as in a `match`.
        let test = || before.iter().rfind(|instruction| instruction.effect.writes & FLAGS != 0);
        condition != 0 && test().is_none_or(|test| test.effect.tests & condition != 0)
    }

    /// Of up to 64 goals, those that the function reaches whichever way each `is_check` block
    /// goes, if its other branches go the right way. `goals` has a bit for each that a block holds.
    /// A check's ways are the successors that `counts`.
    pub fn unavoidable(
        &self,
        goals: &[u64],
        is_check: &[bool],
        counts: impl Fn(usize) -> bool,
    ) -> u64 {
        let mut reached = vec![0; self.blocks.len()];
        let mut pending = Vec::from_iter((0..self.blocks.len()).filter(|&block| goals[block] != 0));
        while let Some(index) = pending.pop() {
            let block = &self.blocks[index];
            let onward = block
                .successors
                .iter()
                .filter(|&&next| !is_check[index] || counts(next))
                .map(|&next| reached[next]);
            let onward = match is_check[index] {
                true if block.leaves
                    && self.of(index).last().is_some_and(|last| last.flow == Flow::Branch) =>
                {
                    0
                }
                true => onward.reduce(|all, next| all & next).unwrap_or(0),
                false => onward.fold(0, |any, next| any | next),
            };
            if reached[index] != goals[index] | onward {
                reached[index] = goals[index] | onward;
                pending.extend(&block.predecessors);
            }
        }
        reached[0]
    }

    /// The blocks from which one of `ends` can be reached.
    pub fn leading_to(&self, ends: impl Fn(usize) -> bool) -> Vec<bool> {
        self.leading_around(ends, |_| false)
    }

    /// The same, by ways that pass through no barrier.
    pub fn leading_around(
        &self,
        ends: impl Fn(usize) -> bool,
        is_barrier: impl Fn(usize) -> bool,
    ) -> Vec<bool> {
        let mut leads =
            Vec::from_iter((0..self.blocks.len()).map(|block| ends(block) && !is_barrier(block)));
        let mut pending = Vec::from_iter((0..self.blocks.len()).filter(|&block| leads[block]));
        while let Some(block) = pending.pop() {
            pending.extend(self.blocks[block].predecessors.iter().filter(|&&earlier| {
                !is_barrier(earlier) && !std::mem::replace(&mut leads[earlier], true)
            }));
        }
        leads
    }
}

/// The cases of each jump through a table of offsets from its own start, which is how x86-64's
/// position-independent code has them. All are positions in `instructions`.
fn jump_tables(image: &Image, instructions: &[Instruction]) -> HashMap<usize, Vec<usize>> {
    let table_of = |jump: usize| {
        let mut before =
            instructions[..jump].iter().rev().take(8).take_while(|it| it.flow == Flow::Next);
        before.find_map(|it| {
            if let (Some(Place::Global(table)), 64) = (it.effect.load, it.effect.size) {
                Some(table)
            } else {
                None
            }
        })
    };
    let jumps = (0..instructions.len())
        .filter(|&at| instructions[at].flow == Flow::Jump && instructions[at].target == 0);
    let tables = Vec::from_iter(jumps.filter_map(|jump| Some((jump, table_of(jump)?))));
    let starts = std::collections::BTreeSet::from_iter(tables.iter().map(|&(_, table)| table));
    let read = |&(jump, table): &(usize, u64)| {
        const MOST_CASES: u64 = 4096;
        let next = starts
            .range(table..)
            .nth(1)
            .map_or(MOST_CASES, |next| MOST_CASES.min((next - table) / 4));
        let targets = image
            .bytes(table)
            .as_chunks()
            .0
            .iter()
            .take(next as usize)
            .map(|offset| table.wrapping_add_signed(i32::from_le_bytes(*offset).into()));
        let mut cases =
            Vec::from_iter(targets.map_while(|target| {
                instructions.binary_search_by_key(&target, |it| it.address).ok()
            }));
        cases.sort_unstable();
        cases.dedup();
        (!cases.is_empty()).then_some((jump, cases))
    };
    tables.iter().filter_map(read).collect()
}

/// Fills in predecessors. A block that nothing jumps to is taken for a case of the
/// nearest jump table that could not be read.
fn link(blocks: &mut [Block], instructions: &[Instruction]) {
    let is_table = |block: &Block| {
        let last = &instructions[block.instructions.end - 1];
        last.flow == Flow::Jump && last.target == 0 && block.leaves
    };
    for index in 0..blocks.len() {
        for next in blocks[index].successors.clone() {
            blocks[next].predecessors.push(index);
        }
    }
    let mut table = blocks.iter().position(is_table);
    for index in 1..blocks.len() {
        if let Some(table) = table.filter(|_| blocks[index].predecessors.is_empty()) {
            blocks[table].successors.push(index);
            blocks[index].predecessors.push(table);
        }
        table = if is_table(&blocks[index]) { Some(index) } else { table };
    }
}

pub struct Site {
    pub target: u64,
    /// A target is used only if both its roles are reached: its address is taken, and it is called.
    /// Compilers load a callee's address early, and share one call among several addresses.
    pub role: usize,
    pub block: usize,
    /// It is one of the addresses among which the next conditional move or branch chooses.
    pub is_chosen: bool,
}

impl Body {
    /// `chooses` says which instructions, by position, count as choices.
    pub fn sites(&self, chooses: impl Fn(usize, usize) -> bool) -> Vec<Site> {
        let is_through_register = |it: &Instruction| it.flow != Flow::Next && it.effect.is_indirect;
        let held = HashSet::<u64>::from_iter(
            self.instructions.iter().filter(|it| is_through_register(it)).map(|it| it.target),
        );
        let mut sites = Vec::new();
        for block in 0..self.blocks.len() {
            let mut is_chosen = false;
            for (at, it) in self.of(block).iter().enumerate().rev() {
                is_chosen = it.flow != Flow::Call && (is_chosen || chooses(block, at));
                let roles = match it.flow {
                    _ if it.target == 0 => 0..0,
                    _ if is_through_register(it) => 1..2,
                    Flow::Next if held.contains(&it.target) => 0..1,
                    _ => 0..2,
                };
                sites.extend(roles.map(|role| Site { target: it.target, role, block, is_chosen }));
            }
        }
        sites
    }
}
