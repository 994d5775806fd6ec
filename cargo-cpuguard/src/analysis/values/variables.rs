//! Finds the variables that hold answers, and the functions that use them.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::HELPER_BUDGET;
use super::examine::Outcome;
use super::memory::{Cell, Cells, Memory};
use super::run::Traces;
use super::setting::{STRUCT_BUDGET, Setting};
use super::value::Value;
use crate::analysis::graph::Graph;

/// A variable before an answer may be the start of its struct. Its users are run if it has no more.
const NEIGHBOUR_BUDGET: usize = 200;
/// The instructions of a function that only sets a static once. A larger one loses the answer.
const ONCE_BUDGET: u32 = 40;

/// The functions that refer to `node`, directly or through a stub or a pointer.
pub fn users<'a>(graph: &'a Graph, node: usize) -> impl Iterator<Item = usize> + 'a {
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

/// Works out the variables from what all functions store, and returns the functions that this affects.
pub fn settle(setting: &mut Setting, outcomes: &BTreeMap<usize, Outcome>) -> Vec<usize> {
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
        it.traces.read.iter().any(has_changed)
            || it.traces.reads_environment && is_new_writer(function)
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
