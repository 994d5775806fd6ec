//! Follows the answers from each probe through the whole program.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rayon::prelude::*;

use super::calls::HELPER_BUDGET;
use super::cpu::Cpu;
use super::memory::{Cell, Cells, Memory};
use super::notes::{Check, Notes};
use super::places::CELL_BUDGET;
use super::run::{Handed, Run, Traces};
use super::setting::{Giver, STRUCT_BUDGET, Setting, import_slot};
use super::state::{GLIBC_LEAVES, STACK, State};
use super::told::{Telling, Told};
use super::value::IMPORTS;
use super::value::Value;
use crate::analysis::body::Body;
use crate::analysis::components::Scope;
use crate::analysis::decode::step::VECTORS;
use crate::analysis::graph::{Graph, Search};
use crate::analysis::program::CALLED;

/// How many variables and results in a row an answer may pass through. After that it is lost.
const ROUND_BUDGET: usize = 24;
/// A variable before an answer may be the start of its struct. Its users are run if it has no more.
const NEIGHBOUR_BUDGET: usize = 200;
/// The instructions of a function that only sets a static once. A larger one loses the answer.
const ONCE_BUDGET: u32 = 40;
/// The largest function that is run, in instructions.
const FUNCTION_BUDGET: u32 = 500_000;

/// What running one function gave.
#[derive(Default)]
struct Outcome {
    traces: Traces,
    /// The variables that it leaves changed.
    stores: Vec<Cell>,
    /// The callees whose stores are among those.
    followed: Vec<usize>,
    giver: Option<Giver>,
}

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
        for node in setting.probe_slots.keys().filter_map(|&slot| graph.node(slot)) {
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
        let is_firm =
            |check: &Check| matches!(check, Check::Decided(_) | Check::Undecided | Check::Mixed);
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

/// The functions that refer to `node`, directly or through a stub or a pointer.
fn users<'a>(graph: &'a Graph, node: usize) -> impl Iterator<Item = usize> + 'a {
    let passes_on = move |from: usize| {
        let stub = graph
            .program
            .functions
            .get(from)
            .map(|function| graph.program.import_slot(function.range.start));
        let is_pointer =
            || graph.program.image.pointer(graph.address(from)) == Some(graph.address(node));
        stub.map_or_else(is_pointer, |slot| slot.is_some())
    };
    let further = graph
        .referrers(node)
        .filter(move |&from| passes_on(from))
        .flat_map(|from| graph.referrers(from));
    graph.referrers(node).chain(further).filter(|&from| graph.is_function(from))
}

/// Runs a function with unknown arguments. The variables in `own` are as in the file.
fn start(run: &mut Run, function: usize, own: &BTreeSet<(u64, u8)>) -> Option<State> {
    let setting = run.setting;
    if setting.graph.program.functions[function].instructions > FUNCTION_BUDGET {
        run.traces.is_cut_short = true;
        return None;
    }
    let mut state = State::at_entry(setting.convention, run.handed.arguments);
    // On AArch64 the loader gives a resolver the first word of capabilities.
    if setting.resolvers.contains(&setting.graph.address(function))
        && let Some(capabilities) = setting.cpu.auxiliary(Value::number(16))
    {
        state.set(setting.convention.arguments[0], capabilities);
    }
    for &(address, size) in own {
        state.put(Cell {
            is_initial: true,
            ..Cell::new(address, size, setting.initial(address, size))
        });
    }
    (run.work, run.last_use) = Default::default();
    let end = run.function(function, state).map_or_else(|stopped| stopped, Some);
    run.traces.notes.entry(function).or_default().is_general = !run.traces.is_cut_short;
    end
}

/// Runs a function as it is usually called, and then as it is called first, when it may detect.
fn examine(run: &mut Run, function: usize, earlier: Option<&Outcome>) -> Outcome {
    let end = start(run, function, &BTreeSet::new());
    let giver = end.as_ref().and_then(|end| giver(run, function, end));
    // A store that only some CPUs make shows as an answer once the ways have met.
    let cells = end.iter().flat_map(|end| end.memory.within(0..IMPORTS));
    let answers = cells.filter(|cell| cell.value.is_answer() && !cell.value.is_weak);
    run.traces.detected.extend(answers.map(|cell| (cell.address, cell.size)));
    run.traces.written.extend(earlier.iter().flat_map(|it| &it.traces.written));
    run.traces.detected.extend(earlier.iter().flat_map(|it| &it.traces.detected));
    let Traces { written, detected, .. } = &run.traces;
    let own = if written.len() < CELL_BUDGET / 2 { written } else { detected }.clone();
    let mut stores = Vec::new();
    if !detected.is_empty() {
        run.is_first = true;
        let end = start(run, function, &own);
        let cells = end.iter().flat_map(|end| end.memory.within(0..IMPORTS));
        stores.extend(
            cells
                .filter(|cell| !cell.is_initial)
                .map(|cell| Cell { value: shared(cell.value), ..*cell }),
        );
    }
    let mut traces = std::mem::take(&mut run.traces);
    let followed =
        traces.notes.keys().copied().filter(|&it| it != function && run.is_first).collect();
    traces.notes.retain(|_, notes| notes.has_checks());
    traces.losses.extend(traces.is_cut_short.then_some(function));
    Outcome { traces, stores, followed, giver }
}

/// What other functions may know of a value.
fn shared(value: Value) -> Value {
    let is_local = value.base().is_some_and(|address| address >= VECTORS);
    let is_of_use = value.is_answer() || value.known != 0;
    if value.is_weak || is_local || !is_of_use { Value::UNKNOWN } else { value }
}

fn giver(run: &Run, function: usize, end: &State) -> Option<Giver> {
    let (setting, program) = (run.setting, run.setting.graph.program);
    let start = program.functions[function].range.start;
    if setting.resolvers.contains(&start) || program.import_slot(start).is_some() {
        return None;
    }
    let results = setting.convention.results.map(|it| shared(end.registers[usize::from(it)]));
    let points_to_answers = |address: u64| {
        setting.leads_to_answers(address)
            || (GLIBC_LEAVES..VECTORS).contains(&address)
            || import_slot(address).is_some_and(|slot| setting.probe_slots.contains_key(&slot))
    };
    let gives = |it: &Value| it.is_answer() || it.base().is_some_and(points_to_answers);
    let arguments = STACK.start.midpoint(STACK.end)..STACK.end;
    let on_stack = end.memory.within(arguments).iter().any(|cell| cell.value.is_firm_answer());
    let is_known = results.iter().all(|it| it.asked & !it.known == 0);
    // Only Go often has an answer in its second result alone. Elsewhere that is a leftover.
    let given = &results[..1 + usize::from(setting.image().is_go)];
    match (given.iter().any(gives), on_stack || run.traces.has_output) {
        (false, false) => None,
        (true, false) if is_known => Some(Giver::Always(results)),
        _ => Some(Giver::Depends(results)),
    }
}

/// Works out the variables from what all functions store, and returns the functions that this affects.
fn settle(setting: &mut Setting, outcomes: &BTreeMap<usize, Outcome>) -> Vec<usize> {
    // What a detector's helper stores is better known from the runs of its callers.
    let is_helper = |function: usize| {
        let mut callers = setting.graph.referrers(function).peekable();
        callers.peek().is_some()
            && callers
                .all(|from| outcomes.get(&from).is_some_and(|it| it.followed.contains(&function)))
            && !outcomes[&function]
                .followed
                .iter()
                .any(|it| outcomes.get(it).is_some_and(|it| it.followed.contains(&function)))
    };
    let writers = Vec::from_iter(
        outcomes.iter().filter(|&(&by, it)| !it.stores.is_empty() && !is_helper(by)),
    );
    let stores =
        || writers.iter().flat_map(|&(&by, it)| it.stores.iter().map(move |cell| (by, cell)));
    let bytes =
        stores().filter(|(_, cell)| cell.value.is_answer()).flat_map(|(_, cell)| cell.range());
    let bytes = BTreeSet::from_iter(bytes);
    let mut stores =
        Vec::from_iter(stores().filter(|(_, cell)| bytes.range(cell.range()).next().is_some()));
    stores.sort_by_key(|(_, cell)| cell.address);
    let earlier_writers =
        std::mem::replace(&mut setting.writers, stores.iter().map(|&(by, _)| by).collect());
    let mut variables = Memory::default();
    for (_, &Cell { address, size, value, .. }) in stores {
        let joined = variables.load(address, size, || value).join(value);
        variables.store(Cell::new(address, size, joined), true);
    }

    for address in outcomes.iter().flat_map(|(&by, it)| filled_once(setting, by, &it.traces)) {
        if !variables.has_answer(address..address + 8) {
            variables.store(Cell::new(address, 8, Value::ANSWER), true);
        }
    }

    let earlier = std::mem::replace(&mut setting.variables, variables.to_vec());
    let changed = |from: &[Cell], to: &[Cell]| {
        Vec::from_iter(to.iter().copied().filter(|cell| from.within(cell.range()) != [*cell]))
    };
    let changes = [changed(&earlier, &variables), changed(&variables, &earlier)];
    let has_changed = |&(address, size): &(u64, u8)| {
        changes.iter().any(|cells| !cells.within(address..address + u64::from(size)).is_empty())
    };
    let is_new_writer = |it| setting.writers.contains(it) && !earlier_writers.contains(it);
    let readers = outcomes.iter().filter(|&(function, it)| {
        it.traces.read.iter().any(has_changed) || it.traces.reads_environment && is_new_writer(function)
    });
    let graph = setting.graph;
    let near = |cell: &Cell| {
        let before = graph.objects(cell.address.saturating_sub(STRUCT_BUDGET)..cell.address);
        let before = before.filter(|&object| users(graph, object).nth(NEIGHBOUR_BUDGET).is_none());
        before.chain(graph.objects(cell.range()))
    };
    let users_of = |is_pointer: bool| {
        let cells = changes[0].iter().filter(|cell| cell.value.is_pointer() == is_pointer);
        BTreeSet::from_iter(cells.flat_map(near)).into_iter().flat_map(|it| users(graph, it))
    };
    // Most that use a chosen pointer only call it. Some compare it with a kernel that they then call.
    let functions = &graph.program.functions;
    let may_compare = |&user: &usize| {
        let is_kernel = |to: usize| functions.get(to).is_some_and(|it| !it.features.is_empty());
        functions[user].instructions <= HELPER_BUDGET || graph.targets(user).any(is_kernel)
    };
    let newcomers = users_of(false).chain(users_of(true).filter(may_compare));
    readers.map(|(&function, _)| function).chain(newcomers).collect()
}

/// A static that is set once, as Rust's `OnceLock` is, gets its value from a closure in a table. The
/// small function that passes that table on names the static.
fn filled_once(setting: &Setting, closure: usize, traces: &Traces) -> Vec<u64> {
    let (graph, functions) = (setting.graph, &setting.graph.program.functions);
    let is_variable = |&it: &u64| setting.image().section(it).is_some_and(|it| it.is_variable);
    let stores_answer = traces.fields.iter().any(|field| field.0 == closure && field.1 < 8);
    let tables = graph.referrers(closure).filter(|&it| stores_answer && !graph.is_function(it));
    let users = tables.flat_map(|table| graph.referrers(table)).filter_map(|it| functions.get(it));
    let small = users.filter(|user| user.instructions <= ONCE_BUDGET);
    small.filter_map(|user| user.targets.iter().copied().find(is_variable)).collect()
}
