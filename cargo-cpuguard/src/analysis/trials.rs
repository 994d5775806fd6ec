//! Tries one program on several CPUs, to find the checks that are wrong.

use std::collections::HashMap;

use cpuguard_rt::Set;
use rayon::prelude::*;

use super::evidence::Evidence;
use super::exposure::Exposure;
use super::gates::Gate;
use super::graph::{Graph, Search};
use super::paths::Paths;
use super::root::Root;
use super::uses::{Class, Use, WrongCheck};
use super::values::answers::Answers;
use super::values::{Cpu, Told};
use crate::base::UNREAD;

/// How many CPUs are tried, and for how many uses, to learn what a wrong check tests. Beyond that
/// the use is still required, but its check is not named.
const TRIAL_BUDGET: usize = 24;

pub struct Trials<'a> {
    pub graph: &'a Graph<'a>,
    pub leading: &'a Search,
    pub roots: &'a [(usize, Root)],
    pub told: &'a Told,
}

impl<'a> Trials<'a> {
    pub fn evidence(&self, cpu: Cpu, earlier: Option<&Exposure>) -> Evidence<'a> {
        let earlier = earlier.map(|it| &it.evidence.answers);
        let answers = Answers::find(self.graph, self.leading, cpu, self.told, earlier);
        Evidence::new(self.graph, self.leading, answers)
    }

    /// A check for too little keeps the baseline machine out, but not one that is a little newer.
    /// Makes required the dispatched uses that the first such machine gets to.
    pub fn on_newer_cpus(&self, baseline: Cpu, on_baseline: &Exposure, uses: &mut Vec<Use>) {
        // Only a firm check can go another way there.
        let checked = |it: &Use| match on_baseline.reach.unchecked.has(it.function) {
            true => {
                it.features & on_baseline.evidence.features(it.function, |gate| gate == Gate::Check)
            }
            false => it.features,
        };
        let dispatched = uses.iter().filter(|it| it.class == Class::Dispatched);
        let dispatched = HashMap::<usize, Set>::from_iter(
            dispatched.map(|it| (it.function, checked(it) - UNREAD)),
        );
        let used: Set = dispatched.values().copied().collect();
        let required_on = |cpu: Cpu| {
            let wanted =
                |function| dispatched.get(&function).map_or(Set::EMPTY, |&it| it - cpu.features);
            let exposure =
                Exposure::find(self.evidence(cpu, Some(on_baseline)), self.roots, wanted);
            let required = |it| Some(Use::new(it, *exposure.required.get(&it)?, Class::Required));
            let mut required = Vec::from_iter(exposure.exposed.nodes().filter_map(required));
            required.retain(|it| !it.features.is_empty());
            self.explain(cpu, &exposure, required.iter_mut());
            let paths = Paths::new(exposure);
            required.iter_mut().for_each(|it| it.newer_path = paths.to(it.function));
            required
        };
        let cpus = Vec::from_iter(baseline.newer().filter(|cpu| !cpu.features.contains(used)));
        let found =
            cpus.into_par_iter().map(required_on).find_first(|required| !required.is_empty());
        let Some(required) = found else { return };
        let moved =
            HashMap::<usize, Set>::from_iter(required.iter().map(|it| (it.function, it.features)));
        for used in uses.iter_mut() {
            used.features = used.features - moved.get(&used.function).copied().unwrap_or_default();
        }
        uses.retain(|it| !it.features.is_empty());
        uses.splice(..0, required);
    }

    /// Whether a check that passes lies on the way to a use.
    pub fn is_behind_check(exposure: &Exposure, used: &Use) -> bool {
        let (evidence, mut way) = (&exposure.evidence, exposure.exposed.way_back(used.function));
        let passes = |from, to| {
            evidence.gate(from, to) == Gate::Passed
                || evidence.gates(from).is_some_and(|it| it.passed.contains(&to))
        };
        evidence.gates(used.function).is_some_and(|it| it.passed_features.meets(used.features))
            || way.any(|to| {
                let parent = exposure.unguarded.way_back(to).nth(1);
                evidence.graph.referrers(to).chain(parent).any(|from| passes(from, to))
            })
    }

    /// Says what the checks test that let `cpu` through to `uses`, by taking its features away in turn.
    pub fn explain<'b>(
        &self,
        cpu: Cpu,
        exposure: &Exposure,
        uses: impl Iterator<Item = &'b mut Use>,
    ) {
        let uses = Vec::from_iter(uses.take(TRIAL_BUDGET));
        let (table, used) = (cpu.arch.table(), uses.iter().map(|it| it.features).collect::<Set>());
        if used.is_empty() {
            return;
        }
        let features = (cpu.features - table.invisible).each().take(TRIAL_BUDGET);
        let lesser = features.map(|it| (it, cpu.features - table.dependants(it) - it));
        let others = Vec::from_iter(lesser.chain([(Set::EMPTY, cpu.features | table.close(used))]));
        let stops = |(feature, features): (Set, Set)| {
            let evidence = self.evidence(Cpu { features, ..cpu }, Some(exposure));
            let reached =
                evidence.search(exposure.reach.roots.iter().map(|root| root.0), Gate::Weak);
            let is_stopped = |it: &&mut Use| {
                let open = evidence.features(it.function, |gate| gate < Gate::Check);
                !reached.has(it.function) || !open.meets(it.features)
            };
            (feature, Vec::from_iter(uses.iter().map(is_stopped)))
        };
        let stopped: Vec<(Set, Vec<bool>)> = others.into_par_iter().map(stops).collect();
        for (at, used) in uses.into_iter().enumerate() {
            let stopping = || stopped.iter().filter(|it| it.1[at]).map(|it| it.0);
            // Taking a feature away also takes those that imply it.
            let implied: Set = stopping().map(|it| table.close(it) - it).collect();
            let tested = stopping().collect::<Set>() - implied;
            let check = WrongCheck {
                tested,
                is_inverted: tested.is_empty() && stopping().any(Set::is_empty),
            };
            used.wrong_check = (check != WrongCheck::default()).then_some(check);
        }
    }
}
