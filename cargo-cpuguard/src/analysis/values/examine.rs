//! Runs one function by itself, to learn what it gives and what it stores.

use std::collections::BTreeSet;

use super::memory::{Cell, Cells};
use super::places::CELL_BUDGET;
use super::run::{Run, Traces};
use super::setting::{Giver, import_slot};
use super::state::{GLIBC_LEAVES, STACK, State};
use super::value::{IMPORTS, Value};
use crate::analysis::decode::step::VECTORS;

/// The largest function that is run, in instructions.
const FUNCTION_BUDGET: u32 = 500_000;

/// What running one function gave.
#[derive(Default)]
pub struct Outcome {
    pub traces: Traces,
    /// The variables that it leaves changed.
    pub stores: Vec<Cell>,
    /// The callees whose stores are among those.
    pub followed: Vec<usize>,
    pub giver: Option<Giver>,
}

/// Runs a function with unknown arguments. The variables in `own` are as in the file.
pub fn start(run: &mut Run, function: usize, own: &BTreeSet<(u64, u8)>) -> Option<State> {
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
pub fn examine(run: &mut Run, function: usize, earlier: Option<&Outcome>) -> Outcome {
    let giver = start(run, function, &BTreeSet::new()).and_then(|end| giver(run, function, &end));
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
