//! Finds, 64 at a time, the goals that a function reaches whichever way some of its branches go.

use std::collections::BTreeMap;

use super::body::Body;
use super::decode::Flow;

pub struct Reached<'a> {
    body: &'a Body,
    /// Such a block reaches only what all its ways reach.
    chooses: &'a dyn Fn(usize) -> bool,
    is_way: &'a dyn Fn(usize, usize) -> bool,
    /// For a block that only one choice leads to, the block that follows that choice.
    shortcuts: Vec<Option<usize>>,
    /// For each block, the goals of the last batch that are reached from it.
    pub goals: Vec<u64>,
    /// Those that reach any.
    pub blocks: Vec<usize>,
}

impl<'a> Reached<'a> {
    pub fn new(
        body: &'a Body,
        chooses: &'a dyn Fn(usize) -> bool,
        is_way: &'a dyn Fn(usize, usize) -> bool,
    ) -> Reached<'a> {
        let (shortcuts, goals, blocks) = Default::default();
        Reached { body, chooses, is_way, shortcuts, goals, blocks }
    }

    /// Keeps many batches from each crossing all of a large function. Only the choices, the blocks
    /// after them and those that are `kept` then get their goals.
    pub fn find_shortcuts(&mut self, is_kept: impl Fn(usize) -> bool) {
        const SEVERAL: usize = usize::MAX;
        let blocks = &self.body.blocks;
        let is_start = Vec::from_iter((0..blocks.len()).map(|block| {
            block == 0
                || is_kept(block)
                || blocks[block].predecessors.iter().any(|&it| (self.chooses)(it))
        }));
        let mut starts = Vec::from_iter((0..blocks.len()).map(|it| is_start[it].then_some(it)));
        let mut pending = Vec::from_iter((0..blocks.len()).filter(|&it| is_start[it]));
        while let Some(from) = pending.pop() {
            for &to in blocks[from].successors.iter().filter(|&&to| !is_start[to]) {
                let joined = starts[to].map_or(starts[from], |it| {
                    Some(if Some(it) == starts[from] { it } else { SEVERAL })
                });
                if (self.is_way)(from, to) && std::mem::replace(&mut starts[to], joined) != joined {
                    pending.push(to);
                }
            }
        }
        let shortcut = |(block, start): (usize, Option<usize>)| {
            start.filter(|&it| it != block && it != SEVERAL)
        };
        self.shortcuts = starts.into_iter().enumerate().map(shortcut).collect();
    }

    /// Each goal comes with the blocks that hold it. Returns a bit for each that the entry reaches.
    pub fn search<Goal>(&mut self, batch: &[(Goal, Vec<usize>)]) -> u64 {
        let (body, is_way) = (self.body, self.is_way);
        self.goals.resize(body.blocks.len(), 0);
        self.blocks.drain(..).for_each(|block| self.goals[block] = 0);
        // The last block first, so that each is seldom seen twice.
        let mut pending = BTreeMap::<usize, u64>::new();
        for (bit, (_, blocks)) in batch.iter().enumerate() {
            blocks
                .iter()
                .for_each(|&it| *pending.entry(body.blocks[it].rank).or_default() |= 1 << bit);
        }
        while let Some((rank, goals)) = pending.pop_last() {
            let block = body.order[rank];
            self.blocks.extend((self.goals[block] == 0).then_some(block));
            self.goals[block] |= goals;
            let shortcut = self.shortcuts.get(block).copied().flatten();
            let earlier = body.blocks[block].predecessors.iter().copied();
            let earlier =
                earlier.take_while(|_| shortcut.is_none()).filter(|&from| is_way(from, block));
            for from in earlier.chain(shortcut) {
                let mut new = self.goals[block] & !self.goals[from];
                if (self.chooses)(from) {
                    // The cases of a table may be guessed, and then include landing pads.
                    let is_table = body.last(from).flow == Flow::Jump && body.blocks[block].returns;
                    let counts =
                        |to: usize| is_way(from, to) && (body.blocks[to].returns || !is_table);
                    let mut ways = body.blocks[from].successors.iter().filter(|&&to| counts(to));
                    ways.all(|&to| {
                        new &= self.goals[to];
                        new != 0
                    });
                }
                if new != 0 {
                    *pending.entry(body.blocks[from].rank).or_default() |= new;
                }
            }
        }
        self.goals.first().copied().unwrap_or(0)
    }
}
