//! Finds the uses that are exposed: reached with no check on the way, and none that can be presumed.

use std::collections::{BTreeSet, HashMap};

use cpuguard_rt::Set;

use super::components::{Components, NO_SCOPE, Scope};
use super::evidence::Evidence;
use super::gates::Gate;
use super::graph::Search;
use super::program::CALLED;
use super::reach::Reach;
use super::root::Root;

/// The instructions that are searched for checks of weak answers, nearest to the kernels first.
/// A file with few kernels gets less, and the kernels themselves have as many again. Beyond them
/// such a check is only presumed.
const WEAK_BUDGET: u64 = 400_000;
/// The nodes nearest to the roots, which are searched first. A file that was compiled for a newer
/// CPU shows that there.
const FIRST_HORIZON: usize = 256;
/// Once this many functions are shown to need a level, the file was compiled for it and fails.
/// No check is then presumed for the rest, since looking for them would only take time.
pub const PROOF_BUDGET: usize = 2000;

pub struct Exposure<'a> {
    pub evidence: Evidence<'a>,
    pub reach: Reach,
    /// What is reached with no check on the way, not even one of a weak answer.
    pub unguarded: Search,
    /// What is reached with nothing on the way. A start may lie behind something that does not count.
    pub exposed: Search,
    /// The same, but for a function that was too much to study.
    pub unsure: Search,
    /// For each function, the features that it surely needs.
    pub required: HashMap<usize, Set>,
}

/// Where a flag may be an answer that was lost.
struct Doubt<'a> {
    evidence: &'a Evidence<'a>,
    scopes: &'a [Scope],
}

impl Doubt<'_> {
    fn presumes(&self, node: usize) -> bool {
        let graph = self.evidence.graph;
        let tables = &graph.program.image.tables;
        let is_in_scope = |node: usize| self.scopes.get(node).is_some_and(|&it| it != NO_SCOPE);
        if graph.is_function(node) {
            // It hands `main` to the C library.
            let start = tables.entries.first().filter(|_| !tables.is_library).map(|it| it.0);
            is_in_scope(node) && start != Some(graph.address(node))
        } else {
            // A table is there to be chosen from, if it holds more than one thing.
            graph.targets(node).nth(1).is_some()
                && graph.targets(node).chain(graph.referrers(node)).any(is_in_scope)
        }
    }

    fn is_open(&self, node: usize, gate: Gate) -> bool {
        gate < Gate::Flag || gate == Gate::Flag && !self.presumes(node)
    }
}

impl<'a> Exposure<'a> {
    /// `wanted` gives the features of a function that are in question.
    pub fn find(
        mut evidence: Evidence<'a>,
        roots: &[(usize, Root)],
        wanted: impl Fn(usize) -> Set,
    ) -> Exposure<'a> {
        let (graph, reach) = (evidence.graph, Reach::new(&evidence, roots));
        let is_open = |&it: &usize| {
            let used = evidence.features(it, |gate| gate < Gate::Check);
            !used.is_empty() && used.meets(wanted(it))
        };
        let kernels = Vec::from_iter(reach.unchecked.nodes().filter(is_open));
        let [unguarded, exposed, unsure] = [(); 3].map(|()| Search::new(graph));
        if kernels.is_empty() {
            return Exposure {
                evidence,
                reach,
                unguarded,
                exposed,
                unsure,
                required: HashMap::new(),
            };
        }
        let components = Components::new(graph, &evidence.answers.askers, &evidence.answers.losses);
        let scopes = components.scopes();
        evidence.answers.set_scopes(&scopes);
        let mut exposure =
            Exposure { evidence, reach, unguarded, exposed, unsure, required: HashMap::new() };
        exposure.prove(kernels, &components, &scopes);
        exposure.required.iter_mut().for_each(|(&it, features)| *features = *features & wanted(it));
        exposure
    }

    fn follow_weak(&mut self, kernels: &[usize], scopes: &[Scope]) {
        let (graph, unchecked) = (self.evidence.graph, &self.reach.unchecked);
        let callers = |node| graph.referrers(node).filter(|&from| unchecked.has(from));
        let nearest = Search::new(graph).extend(kernels.iter().copied(), callers);
        let mut spent = [0; 2];
        let is_affordable = |&node: &usize| {
            let function = graph.program.functions.get(node).filter(|_| scopes[node] != NO_SCOPE);
            function.is_some_and(|function| {
                let spent = &mut spent[usize::from(function.features.is_empty())];
                *spent += u64::from(function.instructions);
                *spent
                    < (WEAK_BUDGET / 4 + WEAK_BUDGET / 400 * kernels.len() as u64).min(WEAK_BUDGET)
            })
        };
        self.evidence.follow_weak(&BTreeSet::from_iter(nearest.nodes().filter(is_affordable)));

        let (evidence, roots) = (&self.evidence, self.reach.roots.iter().map(|root| root.0));
        let is_chosen = |to| graph.referrers(to).any(|from| evidence.gate(from, to) == Gate::Weak);
        self.unguarded = evidence.search(roots.filter(|&root| !is_chosen(root)), Gate::Flag);
    }

    /// Looks ever farther from the roots. A kernel that is required spares the study of all that it calls.
    fn prove(&mut self, kernels: Vec<usize>, components: &Components, scopes: &[Scope]) {
        let (graph, functions) = (self.evidence.graph, &self.evidence.graph.program.functions);
        let mut ranks = vec![usize::MAX; graph.count()];
        self.reach.unchecked.nodes().enumerate().for_each(|(rank, node)| ranks[node] = rank);
        let (mut assumed, mut everywhere) = (vec![Set::EMPTY; graph.count()], Set::EMPTY);
        let (mut open, mut starts) = (kernels.clone(), Vec::new());
        self.expose_initialisers();
        for horizon in [FIRST_HORIZON, FIRST_HORIZON * 16, usize::MAX] {
            if horizon == usize::MAX {
                let has_failed = self.required.len() > PROOF_BUDGET;
                self.follow_weak(if has_failed { &[] } else { &open }, scopes);
                starts = self.library_entries(components);
                starts.extend(self.behind_passed_checks());
            }
            let batch = Vec::from_iter(open.iter().copied().filter(|&it| ranks[it] < horizon));
            let bare = self.find_bare(&batch, |node| ranks[node] < horizon, scopes);
            if horizon == usize::MAX {
                starts.extend(self.merely_compiled(&batch, &bare));
            }
            self.expose(&bare, &starts, scopes);

            let doubt = Doubt { evidence: &self.evidence, scopes };
            let exposed = |it: usize| {
                let is_sure = |gate| {
                    gate == Gate::Passed && self.unguarded.has(it)
                        || self.exposed.has(it) && gate != Gate::Unsure && doubt.is_open(it, gate)
                };
                (it, self.evidence.features(it, is_sure))
            };
            for (function, features) in
                Vec::from_iter(bare.nodes().map(exposed).filter(|it| !it.1.is_empty()))
            {
                *self.required.entry(function).or_default() |= features;
                let level = self.assume(function, features, &mut assumed);
                everywhere |= level.when(self.required.len() > PROOF_BUDGET);
            }
            open.retain(|&it| !(assumed[it] | everywhere).contains(functions[it].features));
        }
        for kernel in kernels {
            let used = self.evidence.features(kernel, |gate| gate < Gate::Check);
            let used = used & (assumed[kernel] | everywhere);
            (!used.is_empty()).then(|| *self.required.entry(kernel).or_default() |= used);
        }
        let unguarded = std::mem::take(&mut self.unguarded);
        self.unguarded =
            self.evidence.extend(unguarded, self.exposed.nodes(), |_, gate| gate <= Gate::Flag);
    }

    /// Searches backwards from `kernels`, among the nodes that are near, as far as nothing that
    /// could be a check is on the way.
    fn find_bare(
        &mut self,
        kernels: &[usize],
        is_near: impl Fn(usize) -> bool,
        scopes: &[Scope],
    ) -> Search {
        let (graph, mut bare) = (self.evidence.graph, Search::new(self.evidence.graph));
        let mut level = Vec::from_iter(kernels.iter().map(|&kernel| (kernel, None)));
        while !level.is_empty() {
            let is_in_scope = |&node: &usize| scopes.get(node).is_some_and(|&it| it != NO_SCOPE);
            self.evidence.study(level.iter().map(|it| it.0).filter(is_in_scope));
            let (doubt, done) = (Doubt { evidence: &self.evidence, scopes }, bare.order.len());
            for (from, to) in level {
                let is_bare = || match to {
                    None => {
                        !self.evidence.features(from, |gate| doubt.is_open(from, gate)).is_empty()
                    }
                    Some(to) => doubt.is_open(from, self.evidence.gate(from, to)),
                };
                if !bare.has(from) && is_bare() {
                    bare.add(from, to.unwrap_or(from));
                }
            }
            let callers = |to| graph.referrers(to).map(move |from| (from, Some(to)));
            let edges =
                bare.nodes().skip(done).filter(|&it| !self.exposed.has(it)).flat_map(callers);
            level = edges.filter(|it| is_near(it.0) && !bare.has(it.0)).collect();
        }
        bare
    }

    /// An initialiser is given nothing. If it calls nothing that asks the CPU, its flags are no checks.
    fn expose_initialisers(&mut self) {
        let (evidence, graph) = (&self.evidence, self.evidence.graph);
        let asking = evidence.answers.askers.iter().chain(&evidence.answers.losses).copied();
        let callers = |to| graph.referrers(to).filter(move |&from| graph.calls(from, to));
        let asking = Search::new(graph).extend(asking, callers);
        let is_blind =
            |it: &&(usize, Root)| matches!(it.1, Root::Entry("initialiser")) && !asking.has(it.0);
        let callees = |from| {
            let edges = evidence
                .edges(from)
                .filter(move |&(to, gate)| gate <= Gate::Flag && graph.calls(from, to));
            edges.map(|edge| edge.0)
        };
        let called = Search::new(graph)
            .extend(self.reach.roots.iter().filter(is_blind).map(|it| it.0), callees);
        let by_hand = graph.program.by_hand();
        for function in called.nodes() {
            let used =
                evidence.features(function, |gate| gate <= Gate::Flag && gate != Gate::Unsure);
            let used = used - by_hand;
            if !used.is_empty() {
                *self.required.entry(function).or_default() |= used;
                let way = Vec::from_iter(called.way_back(function));
                way.iter()
                    .zip(way.iter().skip(1).chain(way.last()))
                    .for_each(|(&to, &from)| self.exposed.add(to, from));
            }
        }
    }

    fn behind_passed_checks(&self) -> impl Iterator<Item = usize> {
        let checking = self.unguarded.nodes().filter(|&node| self.evidence.gates(node).is_some());
        let edges = checking.flat_map(|node| self.evidence.edges(node));
        edges.filter(|edge| edge.1 == Gate::Passed).map(|edge| edge.0)
    }

    /// Where Rust calls a native library, with no check that counts on the way.
    fn library_entries(&self, components: &Components) -> Vec<usize> {
        let calls = components.native_calls(self.evidence.leading).into_iter();
        let is_unchecked = |&(from, to, is_library): &(usize, usize, bool)| match is_library {
            true => self.reach.unchecked.has(from) && self.evidence.gate(from, to) < Gate::Check,
            false => self.unguarded.has(from) && self.evidence.gate(from, to) < Gate::Weak,
        };
        calls.filter(is_unchecked).map(|call| call.1).collect()
    }

    /// Those of `kernels` that are ordinary code, which was merely compiled for a newer CPU: they
    /// only move data with its instructions, and call for other work. Nobody chooses such code at
    /// run time through a wrapper, so a flag counts only in the function that calls it.
    fn merely_compiled(&self, kernels: &[usize], bare: &Search) -> Vec<usize> {
        let (graph, functions) = (self.evidence.graph, &self.evidence.graph.program.functions);
        let is_ordinary = |&kernel: &usize| {
            let called = functions[kernel].targets.iter().filter(|&it| it & CALLED != 0);
            let called =
                called.map(|it| it & !CALLED).filter(|&it| !graph.program.never_returns(it));
            let mut callees = called.filter_map(|it| graph.program.function_at(it)).peekable();
            !functions[kernel].computes
                && callees.peek().is_some()
                && callees.all(|callee| !functions[callee].computes)
        };
        let is_called_plainly = |&kernel: &usize| {
            graph.referrers(kernel).any(|from| {
                let caller =
                    functions.get(from).filter(|it| it.features.is_empty() && !it.is_stub());
                caller.is_some()
                    && graph.calls(from, kernel)
                    && self.unguarded.has(from)
                    && bare.has(from)
                    && self.evidence.gate(from, kernel) <= Gate::Open
            })
        };
        kernels.iter().copied().filter(is_ordinary).filter(is_called_plainly).collect()
    }

    /// Searches forwards within `bare`: from the roots and from `more`.
    fn expose(&mut self, bare: &Search, more: &[usize], scopes: &[Scope]) {
        let (evidence, reach, graph) = (&self.evidence, &self.reach, self.evidence.graph);
        let (doubt, program) = (Doubt { evidence, scopes }, graph.program);
        let roots = Vec::from_iter(reach.roots.iter().filter(|root| bare.has(root.0)));
        // A library that shows its inner kernels may show a few more, which it has no use for.
        let exports =
            program.image.tables.exports.iter().filter_map(|it| program.function_at(it.address));
        let inner = exports
            .filter(|&it| reach.chosen.has(it) && !program.functions[it].features.is_empty());
        let is_kernel = |root: &&(usize, Root)| !evidence.features(root.0, |_| true).is_empty();
        let shows_all = inner.count() > reach.roots.iter().filter(is_kernel).count();
        let is_inner = |node: usize| {
            let is_called =
                || graph.referrers(node).any(|from| from != node && reach.anyhow.has(from));
            shows_all || doubt.presumes(node) && (is_called() || !graph.is_function(node))
        };
        let is_sure = |&&&(node, root): &&&(usize, Root)| {
            root.is_surely_called() || matches!(root, Root::Export(_)) && !is_inner(node)
        };
        let earlier = bare.nodes().filter(|&it| self.exposed.has(it));
        let starts = roots
            .iter()
            .filter(is_sure)
            .map(|root| root.0)
            .chain(earlier)
            .chain(more.iter().copied());
        let starts = Vec::from_iter(starts);
        for (all, takes_unsure) in [(&mut self.exposed, false), (&mut self.unsure, true)] {
            let takes = |from, gate| {
                bare.has(from)
                    && doubt.is_open(from, gate)
                    && (takes_unsure || gate != Gate::Unsure)
            };
            // One at a time, so that what runs at start-up comes first.
            let found = starts
                .iter()
                .fold(Search::new(graph), |search, &start| evidence.extend(search, [start], takes));
            found
                .nodes()
                .for_each(|node| all.add(node, found.way_back(node).nth(1).unwrap_or(node)));
        }
    }

    /// A compiler that was allowed some features of a level was allowed all of it, for the function
    /// and for what it calls. Returns that level.
    fn assume(&mut self, function: usize, features: Set, assumed: &mut [Set]) -> Set {
        let (evidence, table) = (&self.evidence, self.evidence.graph.program.image.arch.table());
        let mut steps = table.level_sets.iter().zip(&table.level_sets[1..]);
        let level = steps.rfind(|(lower, level)| features.meets(**level - **lower));
        let level = table.close(features) | level.map_or(Set::EMPTY, |(_, level)| *level);
        let mut pending = vec![function];
        while let Some(node) = pending.pop() {
            if !assumed[node].contains(level) {
                assumed[node] |= level;
                let used = evidence.features(node, |gate| gate < Gate::Check) & level;
                (!used.is_empty()).then(|| *self.required.entry(node).or_default() |= used);
                pending.extend(evidence.edges(node).filter(|it| it.1 < Gate::Check).map(|it| it.0));
            }
        }
        level
    }
}
