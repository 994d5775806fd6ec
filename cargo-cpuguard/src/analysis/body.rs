//! One function's blocks, and the ways between them.

use std::collections::{BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};

use super::decode::step::{Operand, Operator, Step, Steps};
use super::decode::{Flow, Instruction};
use super::order::Order;
use super::program::{Function, Program};
use crate::binary::image::Image;

#[derive(Default)]
pub struct Block {
    pub instructions: Range<usize>,
    /// After a branch, the way that is not taken comes first.
    pub successors: Vec<usize>,
    pub predecessors: Vec<usize>,
    /// It may return, or jump to another function.
    pub leaves: bool,
    /// Its place in an order in which only loops go backwards.
    pub rank: usize,
    pub starts_loop: bool,
    /// The rank of the last block of the loop that it starts.
    pub loop_end: usize,
    /// The function may return from here on.
    pub returns: bool,
    /// It has the only way out of a loop, so that its branch cannot keep what follows from running.
    ends_loop: bool,
}

pub struct Body {
    /// By address.
    pub instructions: Vec<Instruction>,
    pub steps: Steps,
    /// The first is the entry.
    pub blocks: Vec<Block>,
    /// The blocks by rank.
    pub order: Vec<usize>,
}

impl Body {
    pub fn new(program: &Program, function: &Function) -> Body {
        let (mut instructions, mut steps) =
            program.code.read(function.range.clone(), function.is_whole);
        add_exits(&mut instructions, &mut steps, function.range.end);
        let position = |address| instructions.binary_search_by_key(&address, |it| it.address).ok();
        let jump = |it: &Instruction| {
            let is_added = it.address >= function.range.end;
            (matches!(it.flow, Flow::Jump | Flow::Branch) && !is_added)
                .then(|| position(it.target))?
        };
        let falls_through = Vec::from_iter(instructions.iter().enumerate().map(|(at, it)| {
            let next = it.address + u64::from(it.length);
            let goes_on = matches!(it.flow, Flow::Next | Flow::Branch)
                || it.flow == Flow::Call && !program.never_returns(it.target);
            goes_on && instructions.get(at + 1).is_some_and(|other| other.address == next)
        }));

        let tables = jump_tables(program.image, &instructions, &steps);
        let ends = (0..instructions.len())
            .filter(|&at| !falls_through[at] || instructions[at].flow == Flow::Branch);
        let mut starts = Vec::from_iter(ends.map(|at| at + 1).chain([0]));
        starts.extend(instructions.iter().filter_map(jump));
        starts.extend(tables.values().flatten());
        starts.sort_unstable();
        starts.dedup();
        let block_at = |at: usize| starts.partition_point(|&start| start < at);
        let blocks = Vec::from_iter(starts.windows(2).map(|bounds| {
            let (last, cases) = (&instructions[bounds[1] - 1], tables.get(&(bounds[1] - 1)));
            let next = falls_through[bounds[1] - 1].then_some(bounds[1]);
            let successors =
                next.into_iter().chain(jump(last)).chain(cases.into_iter().flatten().copied());
            let jumps_out = last.flow == Flow::Jump && jump(last).is_none() && cases.is_none();
            Block {
                instructions: bounds[0]..bounds[1],
                successors: successors.map(block_at).collect(),
                leaves: last.flow == Flow::Return || jumps_out,
                ..Block::default()
            }
        }));
        let mut body = Body { instructions, steps, blocks, order: Vec::new() };
        body.link();
        body.put_in_order();
        body.mark_returns();
        body.mark_loop_ends();
        body
    }

    pub fn of(&self, block: usize) -> &[Instruction] {
        &self.instructions[self.blocks[block].instructions.clone()]
    }

    pub fn last(&self, block: usize) -> &Instruction {
        &self.instructions[self.blocks[block].instructions.end - 1]
    }

    /// The block that starts at `address`.
    pub fn block_at(&self, address: u64) -> Option<usize> {
        let start = |block: &Block| self.instructions[block.instructions.start].address;
        self.blocks.binary_search_by_key(&address, start).ok()
    }

    /// A block that nothing leads to is a case of the nearest jump table that could not be read.
    /// With no such table it is a landing pad, or is entered from a cold part, and stays apart.
    fn link(&mut self) {
        let is_table = |body: &Body, block: usize| {
            let last = body.last(block);
            last.flow == Flow::Jump && last.target == 0 && body.blocks[block].leaves
        };
        let mut is_target = vec![false; self.blocks.len()];
        self.blocks.iter().flat_map(|it| &it.successors).for_each(|&next| is_target[next] = true);
        let mut table = (0..self.blocks.len()).find(|&block| is_table(self, block));
        for (block, is_target) in is_target.into_iter().enumerate().skip(1) {
            let is_case = !is_target && !self.of(block).iter().all(|it| it.is_padding);
            if let Some(table) = table.filter(|_| is_case) {
                self.blocks[table].successors.push(block);
            }
            table = if is_table(self, block) { Some(block) } else { table };
        }

        for block in 0..self.blocks.len() {
            for at in 0..self.blocks[block].successors.len() {
                let next = self.blocks[block].successors[at];
                self.blocks[next].predecessors.push(block);
            }
        }
    }

    fn put_in_order(&mut self) {
        let blocks = &self.blocks;
        let order =
            Order::new(blocks.len(), |it| &blocks[it].successors, |it| &blocks[it].predecessors);
        for (at, block) in self.blocks.iter_mut().enumerate() {
            (block.rank, block.loop_end) = (order.ranks[at], order.ends[at]);
            block.starts_loop =
                block.predecessors.iter().any(|&from| order.ranks[from] >= block.rank);
        }
        self.order = order.blocks;
    }

    fn mark_returns(&mut self) {
        let mut pending =
            Vec::from_iter((0..self.blocks.len()).filter(|&it| self.blocks[it].leaves));
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut self.blocks[block].returns, true) {
                pending.extend(&self.blocks[block].predecessors);
            }
        }
    }

    fn mark_loop_ends(&mut self) {
        // The loops around the block, the innermost last: their ranks, and the ways out of them.
        let mut loops = Vec::<(RangeInclusive<_>, Vec<_>)>::new();
        for rank in 0..self.order.len() {
            let block = self.order[rank];
            if self.blocks[block].starts_loop {
                loops.push((rank..=self.blocks[block].loop_end, Vec::new()));
            }
            if let Some((ranks, exits)) = loops.last_mut() {
                let ways = self.ways_on(block).map(|next| (block, self.blocks[next].rank));
                exits.extend(ways.filter(|way| !ranks.contains(&way.1)));
            }
            while let Some((_, exits)) = loops.pop_if(|(ranks, _)| *ranks.end() <= rank) {
                if let [(only, _)] = exits[..] {
                    self.blocks[only].ends_loop = true;
                }
                // Two are enough to show that the outer loop has no single way out.
                if let Some((ranks, outer)) = loops.last_mut() {
                    outer.extend(exits.into_iter().filter(|way| !ranks.contains(&way.1)).take(2));
                }
            }
        }
    }

    /// A failed assertion is none.
    fn ways_on(&self, block: usize) -> impl Iterator<Item = usize> {
        // A program may also end without returning, and then no way counts for more than another.
        let goes_on = move |&next: &usize| self.blocks[next].returns || !self.blocks[block].returns;
        self.blocks[block].successors.iter().copied().filter(goes_on)
    }

    /// Whether the block chooses what runs next.
    pub fn forks(&self, block: usize) -> bool {
        self.ways_on(block).nth(1).is_some() && !self.blocks[block].ends_loop
    }

    /// Whether no way from the entry leads to the block.
    pub fn is_apart(&self, block: usize) -> bool {
        self.blocks[block].rank < self.blocks[0].rank
    }
}

/// Adds a jump for each branch to another function, and for running on into the next one. Each
/// way out is then a block of its own.
fn add_exits(instructions: &mut Vec<Instruction>, steps: &mut Steps, end: u64) {
    const ADDED: u64 = 1 << 62;
    let runs_on = instructions.last().is_some_and(|last| last.runs_into(end));
    let mut exits = Vec::from_iter(runs_on.then_some((end, end)));
    for at in 0..instructions.len() {
        let Instruction { flow, target, .. } = instructions[at];
        if flow == Flow::Branch
            && instructions.binary_search_by_key(&target, |it| it.address).is_err()
        {
            instructions[at].target = ADDED + at as u64;
            exits.push((ADDED + at as u64, target));
        }
    }
    for (address, target) in exits {
        instructions.push(Instruction { address, target, flow: Flow::Jump, ..Default::default() });
        steps.push(Step::Go(Operand::Address(target)));
        steps.end_instruction();
    }
}

/// The cases of each jump through a table of addresses, or of offsets from the table's own start,
/// as x86-64 has them. All are positions in `instructions`.
fn jump_tables(
    image: &Image,
    instructions: &[Instruction],
    steps: &Steps,
) -> HashMap<usize, Vec<usize>> {
    let is_table_jump = |it: &Instruction| it.flow == Flow::Jump && it.target == 0;
    if !image.arch.is_x86() || !instructions.iter().any(is_table_jump) {
        return HashMap::new();
    }
    // The address that each register last had, and the table that was last read.
    let (mut addresses, mut loaded, mut tables) = (HashMap::new(), None, Vec::new());
    for (at, it) in instructions.iter().enumerate() {
        let mut indexed = None;
        for step in steps.of(at) {
            let address = |operand| match operand {
                Operand::Address(address) => Some(address),
                Operand::Register(register) => addresses.get(&register).copied(),
                _ => None,
            };
            match *step {
                Step::Compute { operator: Operator::Add, left, .. } => {
                    indexed = indexed.or(address(left))
                }
                Step::Load { size: size @ (4 | 8), .. } => {
                    loaded = indexed.map(|table| (table, u64::from(size))).or(loaded)
                }
                Step::Copy { to, .. } if it.target != 0 && it.flow == Flow::Next => {
                    _ = addresses.insert(to, it.target)
                }
                _ => {}
            }
        }
        tables.extend(loaded.filter(|_| is_table_jump(it)).map(|table| (at, table)));
        loaded = loaded.filter(|_| it.flow == Flow::Next);
    }
    let starts = BTreeSet::from_iter(tables.iter().map(|&(_, (table, _))| table));
    // Each entry is read once, however many jumps share it.
    let mut room = instructions.len() * 4 + 4096;
    let read = |&(jump, (table, size)): &(usize, (u64, u64))| {
        let entries = starts.range(table..).nth(1).map_or(u64::MAX, |next| (next - table) / size);
        let target = |(entry, slot): (&[u8], u64)| match entry.try_into() {
            Ok(offset) => Some(table.wrapping_add_signed(i32::from_le_bytes(offset).into())),
            Err(_) => image.pointer(slot),
        };
        let all = image.bytes(table).chunks_exact(size as usize).zip((table..).step_by(8));
        let targets = all.take(room.min(entries as usize)).map_while(target);
        let mut cases = Vec::from_iter(
            targets.map_while(|to| instructions.binary_search_by_key(&to, |it| it.address).ok()),
        );
        room -= cases.len();
        cases.sort_unstable();
        cases.dedup();
        (!cases.is_empty()).then_some((jump, cases))
    };
    tables.iter().filter_map(read).collect()
}
