//! Finds the uses that are exposed: reached with nothing on the way that could be a CPU check.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use cpuguard_rt::Set;

use super::checks::Checks;
use super::doubt::{Doubt, is_deliberate};
use super::graph::{Graph, UNREACHED};
use super::root::Root;

/// A kernel lies within this many functions of the test that chooses it, not counting other kernels.
const NEAREST_CALLERS: u8 = 4;

pub struct Reach<'a> {
    pub roots: &'a HashMap<usize, Root>,
    /// The nodes that no sure check guards, breadth first.
    pub order: &'a [u32],
    /// Marks all that a sure check leads to.
    pub dispatchers: &'a [u32],
    /// Whether the program asks about the CPU at all. If not, no branch can be a check.
    pub can_dispatch: bool,
}

pub struct Exposure<'a> {
    graph: &'a Graph<'a>,
    checks: &'a Checks,
    reach: Reach<'a>,
    doubt: Doubt<'a>,
    /// Each unchecked edge's end, and its start's position in the order. Sorted.
    callers: Vec<(u32, u32)>,
    /// Nodes, each with a number of callers, from which no plain chain that long leads up.
    /// The second set is for deliberate uses.
    hopeless: [HashSet<(usize, u8)>; 2],
    menus: HashMap<usize, bool>,
    /// For each required function: the chain of callers that rules out a check.
    pub witnesses: HashMap<usize, Vec<usize>>,
    /// What each node's callers are already known to require.
    assumed: Vec<Set>,
    all_assumed: Set,
    /// How many functions that covers.
    proven: usize,
}

impl<'a> Exposure<'a> {
    pub fn new(graph: &'a Graph, checks: &'a Checks, reach: Reach<'a>) -> Exposure<'a> {
        Exposure {
            graph,
            checks,
            reach,
            doubt: Doubt::new(graph),
            callers: Vec::new(),
            hopeless: Default::default(),
            menus: HashMap::new(),
            witnesses: HashMap::new(),
            assumed: vec![Set::EMPTY; graph.count()],
            all_assumed: Set::EMPTY,
            proven: 0,
        }
    }

    /// Those of the `features` that `function` uses which it surely needs.
    pub fn required(&mut self, function: usize, features: Set) -> Set {
        let open = features - self.assumed_at(function);
        if !self.reach.can_dispatch || open.is_empty() {
            return features;
        }
        if self.callers.is_empty() {
            let edges = |(&node, rank): (&u32, u32)| {
                self.graph
                    .edges(node as usize)
                    .iter()
                    .filter(move |edge| !edge.is_checked && edge.to != node)
                    .map(move |edge| (edge.to, rank))
            };
            self.callers = self.reach.order.iter().zip(0..).flat_map(edges).collect();
            rayon::slice::ParallelSliceMut::par_sort_unstable(&mut self.callers[..]);
        }
        let depth = if self.doubt.is_ordinary(function) { 1 } else { NEAREST_CALLERS };
        let sure = match self.is_exposed(function, depth) {
            true => open - self.doubt.of_uses(function, open),
            false => Set::EMPTY,
        };
        self.assume(function, sure);
        (features - open) | sure
    }

    /// Whoever compiled for some of a level compiled for all of it.
    fn assume(&mut self, function: usize, features: Set) {
        let table = self.graph.program.image.arch.table();
        let level = table
            .level_sets
            .iter()
            .zip(&table.level_sets[1..])
            .rfind(|(lower, level)| features.meets(**level - **lower));
        let features = table.close(features) | level.map_or(Set::EMPTY, |(_, level)| *level);
        self.all_assumed |= features;
        let mut pending = vec![function];
        while let Some(node) = pending.pop() {
            if !self.assumed[node].contains(features) {
                self.proven += usize::from(!self.features(node).is_empty());
                self.assumed[node] |= features;
                pending.extend(
                    self.graph
                        .edges(node)
                        .iter()
                        .filter(|edge| !edge.is_checked)
                        .map(|edge| edge.to as usize),
                );
            }
        }
    }

    /// When much of a file is proven to need a level, all of it was compiled so, and more proofs
    /// would only take time.
    fn assumed_at(&self, node: usize) -> Set {
        let is_all_proven = self.proven > (self.graph.program.functions.len() / 16).max(5000);
        self.assumed[node] | self.all_assumed.when(is_all_proven)
    }

    fn features(&self, node: usize) -> Set {
        self.graph.program.functions.get(node).map_or(Set::EMPTY, |function| function.features)
    }

    /// Whether a root, or a chain of `depth` callers, leads to `function` with nothing that could be a check.
    fn is_exposed(&mut self, function: usize, depth: u8) -> bool {
        let is_deliberate = is_deliberate(self.graph.program.image.arch, self.features(function));
        // Callers that are nearer a root come first, and an edge is weighed only when its turn comes.
        let mut pending = BinaryHeap::from([(Reverse(0), (function, depth), None)]);
        let mut seen = HashMap::new();
        while let Some((_, state @ (node, left), callee)) = pending.pop() {
            let is_done = seen.contains_key(&state)
                || self.hopeless[usize::from(is_deliberate)].contains(&state);
            if is_done || callee.is_some_and(|callee| self.could_check(node, callee, is_deliberate))
            {
                continue;
            }
            seen.insert(state, callee);
            let first = self.callers.partition_point(|&(to, _)| (to as usize) < node);
            let last = self.callers.partition_point(|&(to, _)| (to as usize) <= node);
            if left == 0 || self.is_sure_root(node, first == last) {
                let chain = std::iter::successors(Some(state), |state| seen[state]);
                self.witnesses.insert(function, chain.map(|(node, _)| node).collect());
                return true;
            }
            for &(_, rank) in &self.callers[first..last] {
                let caller = self.reach.order[rank as usize] as usize;
                let is_kernel = !(self.features(caller) - self.assumed_at(caller)).is_empty();
                let counts = self
                    .graph
                    .program
                    .functions
                    .get(caller)
                    .is_some_and(|caller| !caller.is_stub());
                let left = if is_kernel { NEAREST_CALLERS } else { left - u8::from(counts) };
                pending.push((Reverse(rank), (caller, left), Some(state)));
            }
        }
        self.hopeless[usize::from(is_deliberate)].extend(seen.into_keys());
        false
    }

    /// Whether a CPU check could decide if `caller` uses `node`, which has `left` callers to go.
    fn could_check(
        &mut self,
        caller: usize,
        (node, left): (usize, u8),
        is_deliberate: bool,
    ) -> bool {
        if caller >= self.graph.program.functions.len() {
            return self.is_menu(caller);
        }
        left + 1 >= NEAREST_CALLERS && self.takes_beside_a_check(caller, node)
            || self.doubt.of_edge(caller, node, is_deliberate)
    }

    /// Whether a table is there to be chosen from: it holds a kernel, or wrappers of several.
    fn is_menu(&mut self, table: usize) -> bool {
        if let Some(&known) = self.menus.get(&table) {
            return known;
        }
        let (graph, assumed) = (self.graph, self.assumed_at(table));
        let functions = |node: usize| {
            graph
                .edges(node)
                .iter()
                .map(|edge| edge.to as usize)
                .filter(|&to| to < graph.program.functions.len())
        };
        let kernel_in = |node: usize| {
            functions(node).find(|&callee| !(self.features(callee) - assumed).is_empty())
        };
        let wrapped = |entry: usize| {
            kernel_in(entry).or_else(|| functions(entry).take(16).find_map(kernel_in))
        };
        // A closure's three entries all lead to one.
        let is_menu = kernel_in(table).is_some()
            || HashSet::<usize>::from_iter(functions(table).filter_map(wrapped)).len() > 1;
        self.menus.insert(table, is_menu);
        is_menu
    }

    /// A compiler may store a kernel's address on every path, into a field that only one path uses.
    fn takes_beside_a_check(&self, function: usize, node: usize) -> bool {
        let targets = &self.graph.program.functions[function].targets;
        let is_taken = self
            .graph
            .program
            .functions
            .get(node)
            .is_some_and(|taken| targets.binary_search(&taken.range.start).is_ok());
        is_taken && self.checks.gated.contains_key(&function)
    }

    /// C libraries often leave their kernels visible. Their own callers then decide.
    fn is_sure_root(&self, node: usize, has_no_callers: bool) -> bool {
        match self.reach.roots.get(&node) {
            Some(Root::Entry(_)) => true,
            Some(Root::Export(_)) => {
                has_no_callers
                    && node < self.graph.program.functions.len()
                    && self.reach.dispatchers[node] == UNREACHED
            }
            None => false,
        }
    }
}
