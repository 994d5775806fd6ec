//! Classes each use of a feature above the baseline.

use std::collections::HashMap;

use cpuguard_rt::Set;
use serde::Serialize;

use super::checks::Checks;
use super::exposure::{Exposure, Reach};
use super::graph::{Graph, UNREACHED};
use super::program::Program;
use super::root::Root;
use crate::base::UNREAD;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Required,
    /// It would be required, but the audit does not know what it needs.
    Unread,
    Unknown,
    Dispatched,
}

#[derive(Clone)]
pub struct Use {
    pub function: usize,
    pub features: Set,
    pub class: Class,
}

pub struct Classified {
    /// Required and unread ones come first, and among them the nearest to a root.
    pub uses: Vec<Use>,
    /// For each node that no check guards: one step nearer to a root.
    parents: Vec<u32>,
    /// For a required function: the callers, from the farthest, that rule out a check.
    witnesses: HashMap<usize, Vec<usize>>,
    roots: HashMap<usize, Root>,
    functions: usize,
}

impl Classified {
    /// How `function` is reached: the root, and the functions from it on.
    pub fn path(&self, function: usize) -> Option<(Root, Vec<usize>)> {
        let step = |&node: &usize| {
            Some(self.parents[node])
                .filter(|&parent| parent != UNREACHED && parent as usize != node)
                .map(|parent| parent as usize)
        };
        let witness = self.witnesses.get(&function).map_or(&[][..], Vec::as_slice);
        let mut path = Vec::from_iter(witness.iter().skip(1).rev().copied());
        path.extend(std::iter::successors(Some(*witness.first().unwrap_or(&function)), step));
        let root = *self.roots.get(path.last()?)?;
        path.retain(|&node| node < self.functions);
        path.reverse();
        Some((root, path))
    }
}

/// `is_used` tells the exports that a host is expected to call from those that are merely visible.
/// `hooks` are the start-up hooks of the file's own guards.
pub fn classify(program: &Program, is_used: impl Fn(&[u8]) -> bool, hooks: &[u64]) -> Classified {
    let mut classified = Classified {
        uses: Vec::new(),
        parents: Vec::new(),
        witnesses: HashMap::new(),
        roots: HashMap::new(),
        functions: program.functions.len(),
    };
    if program.functions.iter().all(|function| function.features.is_empty()) {
        return classified;
    }
    let checks = Checks::find(program);
    let (graph, tables) = (Graph::new(program, &checks), &program.image.tables);
    let entries = tables
        .entries
        .iter()
        .filter(|(address, _)| !hooks.contains(address))
        .map(|&(address, kind)| (address, Root::Entry(kind)));
    let exports = tables
        .exports
        .iter()
        .enumerate()
        .filter(|(_, export)| is_used(&export.name))
        .map(|(at, export)| (export.address, Root::Export(at)));
    let roots = Vec::from_iter(
        entries.chain(exports).filter_map(|(address, root)| Some((graph.node(address)?, root))),
    );
    classified.roots = roots.iter().rev().copied().collect();

    let (parents, order) = graph.search(roots.iter().map(|root| root.0), |edge| !edge.is_checked);
    let visible = roots
        .iter()
        .map(|root| root.0)
        .chain(tables.exports.iter().filter_map(|export| graph.node(export.address)));
    let (_, reachable) = graph.search(visible, |_| true);
    let behind_checks = reachable
        .iter()
        .flat_map(|&node| graph.edges(node as usize))
        .filter(|edge| edge.is_checked);
    let (dispatchers, _) = graph.search(behind_checks.map(|edge| edge.to as usize), |_| true);

    let can_dispatch = reachable.iter().any(|&node| checks.probers.contains(&(node as usize)));
    let reach =
        Reach { roots: &classified.roots, order: &order, dispatchers: &dispatchers, can_dispatch };
    let mut exposure = Exposure::new(&graph, &checks, reach);
    let gated =
        |function: usize| checks.gated.get(&function).map_or(Set::EMPTY, |gated| gated.features);
    let mut required = vec![Set::EMPTY; program.functions.len()];
    for function in
        order.iter().map(|&node| node as usize).filter(|&node| node < program.functions.len())
    {
        required[function] =
            exposure.required(function, program.functions[function].features - gated(function));
        let classes = [
            (required[function] - UNREAD, Class::Required),
            (required[function] & UNREAD, Class::Unread),
        ];
        classified.uses.extend(uses(function, classes));
    }
    for (function, used) in program.functions.iter().map(|function| function.features).enumerate() {
        let is_behind_checks = parents[function] == UNREACHED && dispatchers[function] != UNREACHED;
        let dispatched = if is_behind_checks { used } else { gated(function) };
        let classes = [
            (used - dispatched - required[function], Class::Unknown),
            (dispatched, Class::Dispatched),
        ];
        classified.uses.extend(uses(function, classes));
    }
    classified.witnesses = exposure.witnesses;
    classified.parents = parents;
    classified
}

fn uses(function: usize, classes: [(Set, Class); 2]) -> impl Iterator<Item = Use> {
    let used = classes.into_iter().filter(|(features, _)| !features.is_empty());
    used.map(move |(features, class)| Use { function, features, class })
}
