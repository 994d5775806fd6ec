//! The graph, with what is known to stand on its edges for one CPU.

use std::collections::{BTreeSet, HashMap};

use cpuguard_rt::Set;
use rayon::prelude::*;

use super::gates::{Gate, Gates};
use super::graph::{Graph, Search};
use super::values::answers::Answers;

pub struct Evidence<'a> {
    pub graph: &'a Graph<'a>,
    pub leading: &'a Search,
    pub answers: Answers<'a>,
    /// For each function that has been studied. Nothing is known to stand in the others.
    gates: HashMap<usize, Gates>,
    is_studied: Vec<bool>,
    /// For each resolver of an ifunc, its choice on this CPU and the gate of that, if it is known.
    resolvers: HashMap<usize, Option<(u64, Gate)>>,
}

impl<'a> Evidence<'a> {
    pub fn new(graph: &'a Graph, leading: &'a Search, answers: Answers<'a>) -> Evidence<'a> {
        let program = graph.program;
        let resolvers = program.image.tables.resolvers.iter();
        let resolvers = resolvers.filter_map(|&it| program.function_at(it));
        let resolvers = BTreeSet::from_iter(resolvers.filter(|&it| leading.has(it)));
        let resolve = |&resolver: &usize| {
            let gate = |is_checked| if is_checked { Gate::Passed } else { Gate::Open };
            (resolver, answers.resolve(resolver).map(|(to, is_checked)| (to, gate(is_checked))))
        };
        let choices = resolvers.par_iter().map(resolve).collect();
        let (gates, is_studied) = (HashMap::new(), vec![false; graph.count()]);
        let mut evidence =
            Evidence { graph, leading, answers, gates, is_studied, resolvers: choices };
        evidence.study(Vec::from_iter(evidence.answers.checking().chain(resolvers)));
        evidence
    }

    /// Finds the gates of those of `nodes` that are functions.
    pub fn study(&mut self, nodes: impl IntoIterator<Item = usize>) {
        let (graph, leading) = (self.graph, self.leading);
        let is_due = |&node: &usize| {
            graph.is_function(node)
                && leading.has(node)
                && !std::mem::replace(&mut self.is_studied[node], true)
        };
        let due = Vec::from_iter(nodes.into_iter().filter(is_due));
        let gates = |function| {
            let conclude = |body: &_, notes: &_| Gates::new(graph, leading, body, notes);
            let gates = self.answers.study(function, conclude);
            (function, gates.unwrap_or_else(|| Gates::unsure(graph, function)))
        };
        self.gates.par_extend(due.into_par_iter().map(gates));
    }

    /// Adds the checks of weak answers in `functions`.
    pub fn follow_weak(&mut self, functions: &BTreeSet<usize>) {
        let changed = self.answers.follow_weak(functions);
        changed.iter().for_each(|&function| self.is_studied[function] = false);
        self.study(changed);
    }

    pub fn gates(&self, node: usize) -> Option<&Gates> {
        self.is_studied[node].then(|| self.gates.get(&node))?
    }

    pub fn gate(&self, from: usize, to: usize) -> Gate {
        let graph = self.graph;
        let Some(gates) = self.gates(from) else {
            let is_row = !graph.is_function(from) && graph.is_function(to);
            return match is_row {
                true if self.answers.replaces(graph.address(from), graph.address(to)) => {
                    Gate::Check
                }
                true => Gate::Flag,
                false => Gate::Open,
            };
        };
        // The loader runs a resolver, to choose among the functions whose addresses it takes.
        let targets = &graph.program.functions[from].targets;
        if let Some(choice) = self.resolvers.get(&from)
            && targets.binary_search(&graph.address(to)).is_ok()
        {
            return choice.filter(|it| it.0 == graph.address(to)).map_or(Gate::Check, |it| it.1);
        }
        gates.targets.get(&to).copied().unwrap_or(Gate::Open)
    }

    /// Those that lead to code above the baseline.
    pub fn edges(&self, from: usize) -> impl Iterator<Item = (usize, Gate)> {
        // A function also reaches what it loads from a table.
        let loaded = self.gates(from).into_iter().flat_map(|gates| gates.targets.keys().copied());
        let targets = self.graph.targets(from).filter(|&to| self.leading.has(to));
        targets.chain(loaded).map(move |to| (to, self.gate(from, to)))
    }

    /// Goes on from `starts`, along each edge that it `takes` by its start and its gate.
    pub fn extend(
        &self,
        search: Search,
        starts: impl IntoIterator<Item = usize>,
        takes: impl Fn(usize, Gate) -> bool,
    ) -> Search {
        let takes = &takes;
        let next = |from| self.edges(from).filter(move |it| takes(from, it.1)).map(|it| it.0);
        search.extend(starts, next)
    }

    pub fn search(&self, starts: impl IntoIterator<Item = usize>, most: Gate) -> Search {
        self.extend(Search::new(self.graph), starts, |_, gate| gate <= most)
    }

    /// The features above the baseline that a node uses behind a gate that is `wanted`.
    pub fn features(&self, node: usize, wanted: impl Fn(Gate) -> bool) -> Set {
        let all = self.graph.program.functions.get(node).map_or(Set::EMPTY, |it| it.features);
        self.gates(node).map_or(all.when(wanted(Gate::Open)), |gates| all & gates.with(wanted))
    }
}
