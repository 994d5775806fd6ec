//! Follows the answers from each probe through the whole program.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::cpu::Cpu;
use super::examine::{Outcome, examine, start};
use super::memory::Cells;
use super::notes::{Check, Notes};
use super::run::{Handed, Run};
use super::setting::{Giver, Setting};
use super::told::{Telling, Told};
use super::value::Value;
use super::variables::{settle, users};
use crate::analysis::body::Body;
use crate::analysis::components::Scope;
use crate::analysis::graph::{Graph, Search};
use crate::analysis::imports::sets_handler;
use crate::analysis::program::CALLED;

/// How many variables and results in a row an answer may pass through. After that it is lost.
const ROUND_BUDGET: usize = 24;

pub struct Answers<'a> {
    setting: Setting<'a>,
    /// For each function that has a check, in any run.
    notes: HashMap<usize, Notes>,
    handed: HashMap<usize, Handed>,
    /// The functions that were run, but neither pass an answer on nor guard a kernel.
    idle: HashSet<usize>,
    /// The functions in which an answer goes where it cannot be followed.
    pub losses: BTreeSet<usize>,
    /// The functions that branch on a firm answer, or that other code calls for one.
    pub askers: BTreeSet<usize>,
    /// Answers that are kept in structs: the function that stores one, the offset and the bits.
    fields: BTreeSet<(usize, u64, u64)>,
}

impl<'a> Answers<'a> {
    /// `earlier` is the same for another CPU, which shows the functions that need no run.
    pub fn find(
        graph: &'a Graph,
        leading: &'a Search,
        cpu: Cpu,
        told: &Told,
        earlier: Option<&Answers>,
    ) -> Answers<'a> {
        let mut setting = Setting::new(graph, leading, cpu, told);
        let functions = &graph.program.functions;
        let mut due = BTreeSet::from_iter((0..functions.len()).filter(|&it| functions[it].probes));
        let handlers = setting.image().tables.imports.iter().filter(|it| sets_handler(it.1));
        let slots = setting.probe_slots.keys().chain(handlers.map(|it| it.0));
        for node in slots.filter_map(|&slot| graph.node(slot)) {
            due.extend(users(graph, node));
        }
        let (mut outcomes, mut history) = (BTreeMap::<usize, Outcome>::new(), Vec::new());
        for _ in 0..ROUND_BUDGET {
            due.retain(|function| earlier.is_none_or(|it| !it.idle.contains(function)));
            if due.is_empty() {
                break;
            }
            let examine = |function: usize| {
                let outcome = examine(&mut Run::new(&setting), function, outcomes.get(&function));
                (function, outcome)
            };
            let news: Vec<_> = std::mem::take(&mut due).into_par_iter().map(examine).collect();
            for (function, outcome) in news {
                let before = match outcome.giver {
                    Some(giver) => setting.givers.insert(function, giver),
                    None => setting.givers.remove(&function),
                };
                if before != outcome.giver {
                    due.extend(users(graph, function));
                }
                outcomes.insert(function, outcome);
            }
            due.extend(settle(&mut setting, &outcomes));
            // Variables that depend on each other may take turns for ever.
            if history.contains(&(due.clone(), setting.variables.clone())) {
                break;
            }
            history.push((due.clone(), setting.variables.clone()));
        }

        let (notes, askers, fields, handed, idle) = Default::default();
        let mut answers = Answers { setting, notes, handed, losses: due, askers, fields, idle };
        if let Some(earlier) = earlier {
            answers.losses.extend(&earlier.losses);
            answers.askers.extend(&earlier.askers);
            answers.fields.extend(&earlier.fields);
        }
        let exports = graph.program.image.tables.exports.iter();
        let exported = HashSet::<usize>::from_iter(exports.filter_map(|it| graph.node(it.address)));
        for (function, outcome) in outcomes {
            answers.conclude(function, outcome, exported.contains(&function));
        }
        answers
    }

    fn conclude(
        &mut self,
        function: usize,
        Outcome { traces, giver, .. }: Outcome,
        is_exported: bool,
    ) {
        let (graph, program) = (self.setting.graph, self.setting.graph.program);
        let calls = |from: usize| match program.functions.get(from) {
            Some(caller) => {
                caller.targets.binary_search(&(graph.address(function) | CALLED)).is_ok()
            }
            None => program.image.constant(graph.address(from)).is_some(),
        };
        // Callers that are not known do not get what it gives.
        let is_called_indirectly = !graph.referrers(function).all(calls);
        if is_called_indirectly || is_exported {
            self.losses.extend(traces.outputs.iter().map(|output| output.0));
        }
        // What an initialiser leaves in a register is no result.
        let is_detector = self.setting.writers.contains(&function);
        if giver.is_some_and(|giver| giver.results()[0].is_firm_answer()) {
            self.losses.extend((is_called_indirectly && !is_detector).then_some(function));
            self.askers.extend(graph.referrers(function).any(calls).then_some(function));
        }
        self.losses.extend(traces.fields.iter().map(|field| field.0).chain(traces.losses));
        let is_firm = |check: &Check| !matches!(check, Check::Dead | Check::Weak);
        let branches = traces
            .notes
            .get(&function)
            .is_some_and(|it| it.checks.values().any(is_firm) || !it.rejected.is_empty());
        // An initialiser that only sets the flag for outline atomics is in nearly every Arm file.
        let asks = program.functions[function].probes && program.image.arch.is_x86();
        self.askers.extend((asks || branches && traces.has_seen_answer).then_some(function));
        self.fields.extend(traces.fields.iter().chain(&traces.outputs));
        let guards = traces.notes.keys().any(|&it| self.setting.leading.has(it));
        self.idle.extend((!guards && giver.is_none() && !is_detector).then_some(function));
        self.keep(traces.notes, traces.handed_on);
    }

    /// What the file's exports tell other files.
    pub fn told(&self) -> Told {
        let (graph, setting) = (self.setting.graph, &self.setting);
        let telling =
            |address: u64| match graph.node(address).and_then(|it| setting.givers.get(&it)) {
                Some(Giver::Always([result, _])) if result.is_firm_answer() => {
                    Some(Telling::Result(*result))
                }
                Some(giver) => giver.results()[0].is_firm_answer().then_some(Telling::Somehow),
                None => setting
                    .variables
                    .within(address..address.saturating_add(1))
                    .iter()
                    .any(|it| it.value.is_firm_answer())
                    .then_some(Telling::Somehow),
            };
        let exports = setting.image().tables.exports.iter();
        Told(exports.filter_map(|it| Some((it.name.to_vec(), telling(it.address)?))).collect())
    }

    /// Returns the functions that have more weak answers among their arguments than was known.
    fn keep(
        &mut self,
        notes: HashMap<usize, Notes>,
        handed_on: BTreeMap<usize, Handed>,
    ) -> Vec<usize> {
        for (function, notes) in notes {
            self.notes.entry(function).or_default().add(&notes);
        }
        let is_news = |(callee, more): &(usize, Handed)| {
            let known = self.handed.entry(*callee).or_default();
            let before = known.clone();
            known.add(more);
            before != *known
        };
        handed_on.into_iter().filter(is_news).map(|it| it.0).collect()
    }

    /// Says where each field means the same.
    pub fn set_scopes(&mut self, scopes: &[Scope]) {
        for &(function, offset, bits) in &self.fields {
            *self.setting.fields.entry((scopes[function], offset)).or_default() |= bits as u8;
        }
        self.setting.scopes = scopes.to_vec();
    }

    /// Follows weak answers to the checks in `functions`, from structs and through arguments.
    /// Returns those that have any.
    pub fn follow_weak(&mut self, functions: &BTreeSet<usize>) -> BTreeSet<usize> {
        let (mut due, mut changed) = (functions.clone(), BTreeSet::new());
        for _ in 0..ROUND_BUDGET {
            let traces = |function: usize| {
                let mut run = Run::new(&self.setting);
                (run.follows, run.hands_on_to) = (false, Some(functions));
                run.handed = self.handed.get(&function).cloned().unwrap_or_default();
                start(&mut run, function, &BTreeSet::new());
                run.traces.notes.retain(|_, notes| notes.has_checks());
                (run.traces.notes, run.traces.handed_on)
            };
            let found: Vec<_> = due.into_par_iter().map(traces).collect();
            changed.extend(found.iter().flat_map(|(notes, _)| notes.keys()));
            due = found
                .into_iter()
                .flat_map(|(notes, handed_on)| self.keep(notes, handed_on))
                .collect();
        }
        changed
    }

    /// The address that the resolver of an ifunc gives, and whether that depends on the CPU.
    pub fn resolve(&self, resolver: usize) -> Option<(u64, bool)> {
        let end = start(&mut Run::new(&self.setting), resolver, &BTreeSet::new())?;
        let result = end.registers[usize::from(self.setting.convention.results[0])];
        Some((result.exact_address().filter(|_| !end.is_dead)?, result.is_answer()))
    }

    /// Whether a detector puts another address in a variable that starts as `target`.
    pub fn replaces(&self, slot: u64, target: u64) -> bool {
        let value = self.setting.variables.load(slot, 8, || Value::UNKNOWN);
        value.is_answer()
            && value.exact_address().is_some_and(|it| it != target)
            && self.setting.image().pointer(slot) == Some(target)
    }

    pub fn checking(&self) -> impl Iterator<Item = usize> {
        self.notes.keys().copied()
    }

    /// Gives `conclude` all that is known of a function, or nothing if it is too much to run.
    pub fn study<T>(
        &self,
        function: usize,
        conclude: impl FnOnce(&Body, &Notes) -> T,
    ) -> Option<T> {
        let mut run = Run::new(&self.setting);
        let known = self.notes.get(&function);
        if let Some(notes) = known.filter(|notes| notes.is_general) {
            return Some(conclude(&run.body(function), notes));
        }
        run.follows = false;
        start(&mut run, function, &BTreeSet::new());
        let mut notes = run.traces.notes.remove(&function).filter(|_| !run.traces.is_cut_short)?;
        known.into_iter().for_each(|known| notes.add(known));
        Some(conclude(&run.body(function), &notes))
    }
}
