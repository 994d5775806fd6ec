//! Classes each use of a feature above the baseline.

use std::collections::{HashMap, HashSet};

use cpuguard_rt::Set;

use super::checks::Checks;
use super::doubt::{Doubt, is_deliberate};
use super::graph::{Graph, UNREACHED};
use super::program::Program;

/// A kernel lies within this many functions of the test that chooses it, not counting other kernels.
const NEAREST_CALLERS: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Required,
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
    /// Required ones come first, and among them the nearest to a root.
    pub uses: Vec<Use>,
    /// For each node that no check guards: one step nearer to a root.
    parents: Vec<u32>,
    /// For a required function: the callers, from the farthest, that rule out a check.
    witnesses: HashMap<usize, Vec<usize>>,
    roots: HashMap<usize, Root>,
    functions: usize,
}

#[derive(Clone, Copy)]
pub enum Root {
    Entry(&'static str),
    /// A position in the image's exports.
    Export(usize),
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

    let mut judge = Judge {
        graph: &graph,
        checks: &checks,
        doubt: Doubt::new(&graph),
        roots: &classified.roots,
        can_dispatch: reachable.iter().any(|&node| checks.probers.contains(&(node as usize))),
        dispatchers: &dispatchers,
        callers: Vec::new(),
        hopeless: Default::default(),
        witnesses: HashMap::new(),
        assumed: vec![Set::EMPTY; graph.count()],
        menus: HashMap::new(),
        all_assumed: Set::EMPTY,
        proven: 0,
    };
    let gated =
        |function: usize| checks.gated.get(&function).map_or(Set::EMPTY, |gated| gated.features);
    let mut required = vec![Set::EMPTY; program.functions.len()];
    for function in
        order.iter().map(|&node| node as usize).filter(|&node| node < program.functions.len())
    {
        required[function] = judge.required(
            function,
            program.functions[function].features - gated(function),
            &order,
        );
        if !required[function].is_empty() {
            classified.uses.push(Use {
                function,
                features: required[function],
                class: Class::Required,
            });
        }
    }
    for (function, used) in program.functions.iter().map(|function| function.features).enumerate() {
        let is_behind_checks = parents[function] == UNREACHED && dispatchers[function] != UNREACHED;
        let dispatched = if is_behind_checks { used } else { gated(function) };
        let classes = [
            (used - dispatched - required[function], Class::Unknown),
            (dispatched, Class::Dispatched),
        ];
        classified.uses.extend(
            classes
                .into_iter()
                .filter(|(features, _)| !features.is_empty())
                .map(|(features, class)| Use { function, features, class }),
        );
    }
    classified.witnesses = judge.witnesses;
    classified.parents = parents;
    classified
}

/// Decides about functions that are reached with no sure check on the way.
struct Judge<'a> {
    graph: &'a Graph<'a>,
    checks: &'a Checks,
    doubt: Doubt<'a>,
    roots: &'a HashMap<usize, Root>,
    /// Whether the program asks about the CPU at all. If not, no branch can be a check.
    can_dispatch: bool,
    /// Marks all that a sure check leads to.
    dispatchers: &'a [u32],
    /// Each unchecked edge backwards, sorted.
    callers: Vec<(u32, u32)>,
    /// Nodes, each with a number of callers, from which no plain chain that long leads up.
    /// The second set is for deliberate uses.
    hopeless: [HashSet<(usize, u8)>; 2],
    witnesses: HashMap<usize, Vec<usize>>,
    /// What each node's callers are already known to require.
    assumed: Vec<Set>,
    menus: HashMap<usize, bool>,
    all_assumed: Set,
    proven: usize,
}

impl Judge<'_> {
    fn required(&mut self, function: usize, features: Set, order: &[u32]) -> Set {
        // When so much of it is proven, the whole file was compiled so, and more would only take time.
        let is_all_proven = self.proven > (self.graph.program.functions.len() / 16).max(5000);
        let open =
            features - self.assumed[function] - self.all_assumed.when(is_all_proven);
        if !self.can_dispatch || open.is_empty() {
            return features;
        }
        if self.callers.is_empty() {
            let edges = |&node: &u32| {
                self.graph
                    .edges(node as usize)
                    .iter()
                    .filter(|edge| !edge.is_checked)
                    .map(move |edge| (edge.to, node))
            };
            self.callers = order.iter().flat_map(edges).collect();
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

    fn features(&self, node: usize) -> Set {
        self.graph.program.functions.get(node).map_or(Set::EMPTY, |function| function.features)
    }

    /// Whether a root, or a chain of `depth` callers, leads to `function` with nothing that could be a check.
    fn is_exposed(&mut self, function: usize, depth: u8) -> bool {
        let functions = self.graph.program.functions.len();
        let is_deliberate = is_deliberate(self.graph.program.image.arch, self.features(function));
        let (mut pending, mut seen) =
            (vec![(function, depth)], HashMap::from([((function, depth), None)]));
        while let Some((node, left)) = pending.pop() {
            let first = self.callers.partition_point(|&(to, _)| (to as usize) < node);
            let callers = Vec::from_iter(
                self.callers[first..]
                    .iter()
                    .take_while(|(to, _)| *to as usize == node)
                    .map(|&(_, from)| from as usize),
            );
            if left == 0 || self.is_sure_root(node, &callers) {
                let chain = std::iter::successors(Some((node, left)), |state| seen[state]);
                self.witnesses.insert(function, chain.map(|(node, _)| node).collect());
                return true;
            }
            for caller in callers {
                let is_kernel = !(self.features(caller) - self.assumed[caller]).is_empty();
                let state = (
                    caller,
                    if is_kernel {
                        NEAREST_CALLERS
                    } else {
                        left - u8::from(
                            self.graph
                                .program
                                .functions
                                .get(caller)
                                .is_some_and(|caller| !caller.is_stub()),
                        )
                    },
                );
                if self.hopeless[usize::from(is_deliberate)].contains(&state)
                    || seen.contains_key(&state)
                {
                    continue;
                }
                let could_be_checked = match caller < functions {
                    true => {
                        left + 1 >= NEAREST_CALLERS && self.takes_beside_a_check(caller, node)
                            || self.doubt.of_edge(caller, node, is_deliberate)
                    }
                    false => self.is_menu(caller),
                };
                if !could_be_checked {
                    seen.insert(state, Some((node, left)));
                    pending.push(state);
                }
            }
        }
        self.hopeless[usize::from(is_deliberate)].extend(seen.into_keys());
        false
    }

    /// Whether a table is there to be chosen from: it holds a kernel, or wrappers of differing ones.
    fn is_menu(&mut self, table: usize) -> bool {
        if let Some(&known) = self.menus.get(&table) {
            return known;
        }
        let (graph, assumed) = (self.graph, self.assumed[table]);
        let functions = |node: usize| {
            graph
                .edges(node)
                .iter()
                .map(|edge| edge.to as usize)
                .filter(|&to| to < graph.program.functions.len())
        };
        let one_down =
            |node: usize| functions(node).map(|callee| self.features(callee)).collect::<Set>();
        let two_down = |node: usize| {
            (one_down(node) | functions(node).take(16).map(one_down).collect()) - assumed
        };
        let wrapped = HashSet::<Set>::from_iter(
            functions(table).map(two_down).filter(|features| !features.is_empty()),
        );
        let is_menu = wrapped.len() > 1 || !(one_down(table) - assumed).is_empty();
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

    /// C libraries often leave their kernels visible. Their own callers then decide, and one that
    /// has none is known by its name.
    fn is_sure_root(&self, node: usize, callers: &[usize]) -> bool {
        match self.roots.get(&node) {
            Some(Root::Entry(_)) => true,
            Some(&Root::Export(at)) => {
                let name =
                    String::from_utf8_lossy(&self.graph.program.image.tables.exports[at].name)
                        .to_lowercase();
                let names_a_cpu = [
                    "avx", "sse3", "sse4", "bmi", "fma", "haswell", "skylake", "sve", "dotprod",
                    "armv8",
                ]
                .iter()
                .any(|part| name.contains(part));
                callers.iter().all(|&caller| caller == node)
                    && !names_a_cpu
                    && node < self.graph.program.functions.len()
                    && self.dispatchers[node] == UNREACHED
            }
            None => false,
        }
    }
}
