//! What stands between a function's entry and each thing that it uses.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use cpuguard_rt::Set;

use super::body::Body;
use super::decode::{Flow, Instruction};
use super::graph::{Graph, Search};
use super::reached::Reached;
use super::values::notes::{Check, Notes, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gate {
    /// A check, which the baseline machine passes, and whose other way needs nothing. The program
    /// has then asked, so what comes before is not presumed to be the real check.
    Passed,
    Open,
    /// A budget ran out.
    Unsure,
    /// A flag or a pointer, which could be the work of a check.
    Flag,
    /// A check of a weak answer.
    Weak,
    /// A check, which the baseline machine fails or may fail.
    Check,
}

#[derive(Default)]
pub struct Gates {
    /// For each feature above the baseline that the function uses.
    pub features: Vec<(Set, Gate)>,
    /// For each node that leads to such code.
    pub targets: BTreeMap<usize, Gate>,
    /// Those of both that lie behind any check which passes.
    pub passed: BTreeSet<usize>,
    pub passed_features: Set,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Goal {
    /// By its row.
    Feature(usize),
    /// Compilers take an address early, and share one call among several addresses. So code is
    /// only reached if its address is both taken and used.
    Taken(u64),
    Used(u64),
}

impl Gates {
    pub fn unsure(graph: &Graph, function: usize) -> Gates {
        let features = vec![(graph.program.functions[function].features, Gate::Unsure)];
        Gates {
            features,
            targets: graph.targets(function).map(|to| (to, Gate::Unsure)).collect(),
            ..Gates::default()
        }
    }

    pub fn new(graph: &Graph, leading: &Search, body: &Body, notes: &Notes) -> Gates {
        let node = |address| graph.node(address).filter(|&node| leading.has(node));
        let (mut sites, mut is_called) =
            (BTreeMap::<Goal, Vec<usize>>::new(), HashMap::<u64, bool>::new());
        let mut add = |goal, block| sites.entry(goal).or_default().push(block);
        for block in 0..body.blocks.len() {
            let features: Set = body.of(block).iter().map(|it| it.features).collect();
            (features & graph.program.above).rows().for_each(|row| add(Goal::Feature(row), block));
            for it in body.of(block).iter().filter(|it| it.flow != Flow::Branch) {
                let is_inner = it.flow == Flow::Jump && !body.blocks[block].leaves;
                if !is_inner && node(it.target).is_some() {
                    add(Goal::Taken(it.target), block);
                    *is_called.entry(it.target).or_default() |= it.flow != Flow::Next;
                    (it.flow != Flow::Next).then(|| add(Goal::Used(it.target), block));
                }
            }
        }
        let usages = |address: u64, usage| {
            let of = move |it| notes.usages.range((it, usage, 0)..=(it, usage, usize::MAX));
            notes.stand_ins(address).flat_map(of).map(|it| it.2)
        };
        let loaded = notes.usages.iter().filter(|it| it.1 == Usage::Loaded && node(it.0).is_some());
        for &(address, _, block) in loaded {
            add(Goal::Taken(address), block);
            is_called.entry(address).or_default();
        }
        for (&address, is_called) in &mut is_called {
            *is_called |= usages(address, Usage::Called).next().is_some();
            let sure = || usages(address, Usage::Called).chain(usages(address, Usage::Stored));
            let used = sites.entry(Goal::Used(address)).or_default();
            used.extend(sure());
            if used.is_empty() && !notes.stand_ins(address).any(|it| notes.rejected.contains(&it)) {
                let is_dropped = notes.stand_ins(address).any(|it| notes.dropped.contains(&it));
                used.extend(usages(address, Usage::Kept));
                used.extend(usages(address, Usage::Passed).filter(|_| !is_dropped));
                let is_code_or_table = |it| {
                    graph.node(it).is_some_and(|it| graph.is_function(it)) || notes.has_checks()
                };
                if used.is_empty()
                    && !is_dropped
                    && !(usages(address, Usage::Compared).next().is_some()
                        && is_code_or_table(address))
                {
                    sites.remove(&Goal::Used(address));
                }
            }
        }

        let (gates, behind_passed) = Ways::new(body, notes).gates(sites, graph.program.in_levels());
        let features = gates.iter().filter_map(|(goal, &gate)| match goal {
            Goal::Feature(row) => Some((Set::of(*row), gate)),
            _ => None,
        });
        let (mut targets, mut passed) = (BTreeMap::new(), BTreeSet::new());
        // An address that is kept for later is chosen later, if there is another to choose.
        let is_code =
            |it: &&Instruction| it.flow == Flow::Next && graph.program.image.is_code(it.target);
        let taken =
            BTreeSet::from_iter(body.instructions.iter().filter(is_code).map(|it| it.target));
        let start = body.instructions.first().map(|it| it.address);
        let entries = &graph.program.image.tables.entries;
        let fills_table = taken.len() == 1
            && entries.iter().any(|&(it, kind)| Some(it) == start && kind == "initialiser");
        let has_choice = taken.len() > 1 || notes.has_checks() || fills_table;
        for (address, is_called) in is_called {
            let both = [Goal::Taken(address), Goal::Used(address)];
            let both = both.iter().filter_map(|goal| gates.get(goal).copied());
            let (least, most) = (both.clone().min(), both.max().unwrap_or(Gate::Open));
            let gate = match most {
                Gate::Open if least == Some(Gate::Passed) || notes.selected.contains(&address) => {
                    Gate::Passed
                }
                Gate::Open | Gate::Flag
                    if notes.stand_ins(address).any(|it| notes.weakly_rejected.contains(&it)) =>
                {
                    Gate::Weak
                }
                Gate::Open if !is_called && has_choice || notes.optional.contains(&address) => {
                    Gate::Flag
                }
                gate => gate,
            };
            if let Some(node) = node(address) {
                let is_passed = [Goal::Taken(address), Goal::Used(address)]
                    .iter()
                    .any(|it| behind_passed.contains(it));
                passed.extend(
                    (gate < Gate::Check && (is_passed || gate == Gate::Passed)).then_some(node),
                );
                targets.entry(node).and_modify(|it| *it = gate.min(*it)).or_insert(gate);
            }
        }
        let rows = behind_passed.iter().filter_map(|goal| {
            if let Goal::Feature(row) = goal { Some(Set::of(*row)) } else { None }
        });
        Gates { features: features.collect(), targets, passed, passed_features: rows.collect() }
    }

    pub fn with(&self, wanted: impl Fn(Gate) -> bool) -> Set {
        self.features.iter().filter(|(_, gate)| wanted(*gate)).map(|it| it.0).collect()
    }
}

/// Finds the goals that a function reaches whichever way some of its branches go.
struct Ways<'a> {
    body: &'a Body,
    notes: &'a Notes,
    checks: Vec<Option<Check>>,
    /// Whether the baseline machine can come to the block.
    is_live: Vec<bool>,
}

impl<'a> Ways<'a> {
    fn new(body: &'a Body, notes: &'a Notes) -> Ways<'a> {
        let checks = (0..body.blocks.len())
            .map(|block| {
                notes
                    .checks
                    .get(&block)
                    .copied()
                    .filter(|it| !matches!(it, Check::Mixed | Check::Either(_)))
            })
            .collect();
        let mut ways = Ways { body, notes, checks, is_live: vec![false; body.blocks.len()] };
        let mut pending = Vec::from_iter((!body.blocks.is_empty()).then_some(0));
        while let Some(block) = pending.pop() {
            if notes.visited[block] && !std::mem::replace(&mut ways.is_live[block], true) {
                pending.extend(
                    body.blocks[block].successors.iter().filter(|&&to| ways.is_taken(block, to)),
                );
            }
        }
        ways
    }

    fn is_taken(&self, from: usize, to: usize) -> bool {
        match self.checks[from] {
            Some(Check::Decided(way)) => way == to,
            // Only a table has more than two ways.
            None if self.body.blocks[from].successors.len() > 2 => {
                !matches!(self.notes.checks.get(&from), Some(Check::Either(ways)) if !ways.contains(&to))
            }
            _ => true,
        }
    }

    /// An assertion on an answer is no check, unless the baseline machine is known to fail it.
    fn is_undecided(&self, block: usize) -> bool {
        matches!(self.checks[block], Some(Check::Undecided | Check::Dead)) && self.body.forks(block)
    }

    /// Also gives the goals that lie behind any check which passes.
    fn gates(
        &self,
        sites: BTreeMap<Goal, Vec<usize>>,
        in_levels: Set,
    ) -> (BTreeMap<Goal, Gate>, BTreeSet<Goal>) {
        let mut sites = Vec::from_iter(sites);
        // Goals that lie together share the search from them, which mostly ends nearby.
        sites.sort_by_key(|(_, blocks)| blocks.first().copied());
        let (body, mut gates, mut behind_passed) = (self.body, BTreeMap::new(), BTreeSet::new());
        let is_flag = |block| {
            self.notes.flags.contains_key(&block)
                && self.checks[block].is_none()
                && body.forks(block)
        };
        let is_check = |block: usize| {
            self.checks[block].is_some_and(|it| it != Check::Weak) && body.forks(block)
        };
        let is_weak = |block| self.checks[block] == Some(Check::Weak) && body.forks(block);
        // Behind a check that the program made earlier, another may choose between two kernels.
        let mut is_better = vec![false; body.blocks.len()];
        let mut pending = Vec::from_iter(sites.iter().flat_map(|site| &site.1).copied());
        while let Some(block) = pending.pop() {
            if !self.is_live[block] && !std::mem::replace(&mut is_better[block], true) {
                pending.extend(&body.blocks[block].predecessors);
            }
        }
        let has_better_way =
            |block: usize| body.blocks[block].successors.iter().any(|&to| is_better[to]);
        let is_live = |from, to| self.is_live[from] && self.is_live[to] && self.is_taken(from, to);
        let is_answer = |block| self.is_undecided(block) || is_weak(block);
        let is_from_memory = |block| is_flag(block) && !self.notes.flags[&block];
        let choosers: [&dyn Fn(usize) -> bool; 4] = [
            &|it| self.is_undecided(it),
            &is_answer,
            &|it| is_answer(it) || is_from_memory(it),
            &|it| is_answer(it) || is_flag(it),
        ];
        let [mut by_checks, mut by_answers, mut by_memory, mut by_flags] =
            choosers.map(|chooses| Reached::new(body, chooses, &is_live));
        let mut by_any_cpu = Reached::new(body, &is_check, &|_, _| true);
        if sites.len() > 64 {
            let all =
                [&mut by_checks, &mut by_answers, &mut by_memory, &mut by_flags, &mut by_any_cpu];
            all.into_iter().for_each(|search| search.find_shortcuts(is_check));
        }
        let has_decided = self.notes.checks.values().any(|it| matches!(it, Check::Decided(_)));
        for batch in sites.chunks(64) {
            let (unchecked, firm) = (by_checks.search(batch), by_answers.search(batch));
            // What a compiled kernel is given is its work, and no reason to do without its instructions.
            let is_feature = |goal: &Goal| matches!(*goal, Goal::Feature(row) if in_levels.contains(Set::of(row)));
            let own = batch
                .iter()
                .enumerate()
                .fold(0, |all, (bit, site)| all | u64::from(is_feature(&site.0)) << bit);
            let own = if own == 0 { 0 } else { own & by_memory.search(batch) };
            let open = own | by_flags.search(batch);
            let (mut passed, mut any_passed) = (0, 0);
            if has_decided {
                by_any_cpu.search(batch);
                for &block in by_flags.blocks.iter().filter(|&&it| is_check(it) && self.is_live[it])
                {
                    let behind = by_flags.goals[block] & !by_any_cpu.goals[block];
                    any_passed |= behind;
                    passed |= if has_better_way(block) { 0 } else { behind };
                }
            }
            for (bit, (goal, blocks)) in batch.iter().enumerate() {
                let is_apart =
                    !self.notes.has_checks() && blocks.iter().any(|&it| body.is_apart(it));
                let gate = match [unchecked, passed, open].map(|goals| goals >> bit & 1 != 0) {
                    [true, true, _] => Gate::Passed,
                    [true, false, true] => Gate::Open,
                    [true, false, false] if firm >> bit & 1 == 0 => Gate::Weak,
                    [true, false, false] => Gate::Flag,
                    _ if is_apart => Gate::Flag,
                    _ => Gate::Check,
                };
                gates.insert(*goal, gate);
                behind_passed.extend((any_passed >> bit & 1 != 0).then_some(*goal));
            }
        }
        (gates, behind_passed)
    }
}
