//! Tells apart the libraries and crates that were linked into one file, with no use of names.
//!
//! Linkers keep the order of their inputs, and a library does not call what was linked before it.
//! So the code is cut wherever no later function refers to an earlier one.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::graph::{Graph, Search};
use super::program::CALLED;
use super::strings::rust_source;

/// The functions in which an answer that was lost may turn up again share a scope.
pub type Scope = u32;
pub const NO_SCOPE: Scope = 0;
/// Generic code is compiled into the crate that uses it, so all Rust is one scope.
const RUST: Scope = 1;

pub struct Components<'a> {
    graph: &'a Graph<'a>,
    /// For each function.
    pieces: Vec<u32>,
    /// For each piece.
    is_rust: Vec<bool>,
    scopes: Vec<Scope>,
    /// Beside Rust that asks the CPU: the native functions that are surely of a library.
    libraries: Search,
}

impl<'a> Components<'a> {
    /// `askers` are the functions that ask the CPU or branch on an answer. `losses` are those in
    /// which an answer goes where it cannot be followed.
    pub fn new(
        graph: &'a Graph,
        askers: &BTreeSet<usize>,
        losses: &BTreeSet<usize>,
    ) -> Components<'a> {
        let (functions, never_asks) =
            (&graph.program.functions, askers.is_empty() && losses.is_empty());
        let rust = if never_asks { Search::new(graph) } else { rust_functions(graph) };
        // A C library's own files refer to each other in any order.
        let is_one = never_asks || rust.order.is_empty() && graph.program.image.tables.is_library;
        let pieces = if is_one { vec![0; functions.len()] } else { pieces(graph) };
        let count = pieces.iter().max().map_or(0, |&last| last as usize + 1);
        let mut is_rust = vec![false; count];
        rust.nodes().for_each(|function| is_rust[pieces[function] as usize] = true);
        let mut callees = vec![Vec::new(); count];
        for (function, &piece) in pieces.iter().enumerate().filter(|_| count > 1) {
            let later =
                graph.targets(function).filter_map(|it| pieces.get(it)).filter(|&&it| it > piece);
            callees[piece as usize].extend(later.map(|&it| it as usize));
        }

        // Each piece that one of `starts` is in or calls gets the first such piece.
        let below = |starts: &mut dyn Iterator<Item = &usize>| {
            let mut tops = vec![None; count];
            for top in BTreeSet::from_iter(starts.map(|&function| pieces[function] as usize)) {
                let mut pending = vec![top];
                while let Some(piece) = pending.pop() {
                    if is_rust[piece] == is_rust[top] && tops[piece].is_none() {
                        tops[piece] = Some(top);
                        pending.extend(&callees[piece]);
                    }
                }
            }
            tops
        };
        let has_rust_loss = losses.iter().any(|&function| is_rust[pieces[function] as usize]);
        let libraries = if has_rust_loss || askers.iter().any(|&it| is_rust[pieces[it] as usize]) {
            libraries(graph, |function| !is_rust[pieces[function] as usize])
        } else {
            Search::default()
        };
        let mut is_library = vec![false; count];
        libraries.nodes().for_each(|function| is_library[pieces[function] as usize] = true);
        let scope = |(piece, top): (usize, Option<usize>)| match top {
            _ if is_rust[piece] && (has_rust_loss || top.is_some()) => RUST,
            Some(top) => RUST + 1 + top as Scope,
            // It may be a crate that cannot panic.
            None if has_rust_loss && !is_library[piece] => RUST,
            None => NO_SCOPE,
        };
        let scopes =
            below(&mut askers.iter().chain(losses)).into_iter().enumerate().map(scope).collect();
        Components { graph, pieces, is_rust, scopes, libraries }
    }

    pub fn scopes(&self) -> Vec<Scope> {
        let mut scopes = Vec::from_iter(self.pieces.iter().map(|&it| self.scopes[it as usize]));
        // Whoever writes such instructions out has a check in mind, wherever that is made.
        let (graph, by_hand) = (self.graph, self.graph.program.by_hand());
        let is_by_hand = |&kernel: &usize| {
            let features = graph.program.functions[kernel].features;
            !features.is_empty() && by_hand.contains(features)
        };
        let asking = self.scopes.iter().copied().max().unwrap_or(NO_SCOPE);
        for kernel in (0..scopes.len()).filter(is_by_hand) {
            for function in
                graph.referrers(kernel).chain([kernel]).filter(|&it| graph.is_function(it))
            {
                scopes[function] =
                    if scopes[function] == NO_SCOPE { asking } else { scopes[function] };
            }
        }
        scopes
    }

    /// The calls from Rust into native code that no flag in the Rust is presumed to guard: the
    /// caller, the callee, and whether that is surely a library and no crate's own kernel.
    pub fn native_calls(&self, leading: &Search) -> Vec<(usize, usize, bool)> {
        let (graph, program) = (self.graph, self.graph.program);
        if !self.scopes.contains(&RUST) {
            return Vec::new();
        }
        let piece = |function: usize| self.pieces[function] as usize;
        let is_native = |&node: &usize| graph.is_function(node) && !self.is_rust[piece(node)];
        let (natives, libraries) = ((0..self.pieces.len()).filter(is_native), &self.libraries);
        let callers = |to| {
            graph
                .referrers(to)
                .filter(|&from| graph.is_function(from) && self.is_rust[piece(from)])
                .map(move |from| (from, to))
        };
        let calls = natives.filter(|&to| leading.has(to)).flat_map(callers);
        // A crate's own kernels come several at a time, or use what compilers do not.
        let in_levels = program.in_levels();
        let is_alone = |from: usize, to: usize| {
            let mut kernels = graph.targets(from).filter(|it| {
                is_native(it) && leading.has(*it) && !program.functions[*it].is_stub()
            });
            in_levels.contains(program.functions[to].features) && kernels.all(|it| it == to)
        };
        calls
            .filter(|&(from, to)| libraries.has(to) || is_alone(from, to))
            .map(|(from, to)| (from, to, libraries.has(to)))
            .collect()
    }
}

/// Kernels only compute. A library also calls the system.
fn libraries(graph: &Graph, is_native: impl Fn(usize) -> bool) -> Search {
    let program = graph.program;
    let is_native = |&node: &usize| graph.is_function(node) && is_native(node);
    let calls_system = |&function: &usize| {
        let called = program.functions[function].targets.iter().filter(|&it| it & CALLED != 0);
        called
            .map(|it| it & !CALLED)
            .any(|it| program.import_slot(it).is_some() && !program.never_returns(it))
    };
    let callers = (0..program.functions.len()).filter(is_native).filter(calls_system);
    Search::new(graph).extend(callers, |node| graph.referrers(node).filter(is_native))
}

/// Those with a Rust symbol, and those that can panic: they refer to a place in a `.rs` file, or
/// call a later function that does. A call of an earlier one may be a C library's callback.
fn rust_functions(graph: &Graph) -> Search {
    let program = graph.program;
    let is_location = |&node: &usize| rust_source(program.image, graph.address(node)).is_some();
    let objects = program.functions.len()..graph.count();
    let locations: Vec<usize> = objects.into_par_iter().filter(is_location).collect();
    let named = program.image.tables.rust.iter().filter_map(|&it| program.function_at(it));
    let callers =
        |node| graph.referrers(node).filter(move |&from| graph.is_function(from) && from < node);
    Search::new(graph).extend(locations.into_iter().flat_map(callers).chain(named), callers)
}

/// For each function, the number of its piece.
fn pieces(graph: &Graph) -> Vec<u32> {
    let functions = &graph.program.functions;
    let first_warm = first_warm(graph);
    let ties = |&to: &usize| {
        to >= first_warm
            && graph.is_function(to)
            && functions[to].returns
            && !functions[to].is_stub()
    };
    let is_named_rust =
        |it| graph.program.image.tables.rust.binary_search(&graph.address(it)).is_ok();
    let earliest = |from: usize| {
        let is_callback = |&to: &usize| is_named_rust(to) && !is_named_rust(from);
        let earlier = graph.targets(from).filter(|&to| to < from).filter(ties);
        earlier.filter(|to| !is_callback(to)).min().unwrap_or(from)
    };
    let mut earliest: Vec<usize> = (0..functions.len()).into_par_iter().map(earliest).collect();
    for at in (1..earliest.len()).rev() {
        earliest[at - 1] = earliest[at - 1].min(earliest[at]);
    }
    let mut pieces = Vec::with_capacity(functions.len());
    for (at, &earliest) in earliest.iter().enumerate() {
        pieces.push(pieces.last().map_or(0, |&last| last + u32::from(earliest == at)));
    }
    // A cold function goes with its first caller, or else with its first callee.
    let is_warm =
        |&it: &usize| it >= first_warm && graph.is_function(it) && !functions[it].is_stub();
    let is_cold = |&it: &usize| it < first_warm;
    let called = Search::new(graph)
        .extend((0..functions.len()).filter(is_warm), |it| graph.targets(it).filter(is_cold));
    for cold in called.nodes().filter(is_cold) {
        pieces[cold] = called.way_back(cold).nth(1).map_or(0, |caller| pieces[caller]);
    }
    for cold in (0..first_warm).filter(|&cold| !called.has(cold)) {
        pieces[cold] =
            graph.targets(cold).find(is_warm).map_or(pieces[cold], |callee| pieces[callee]);
    }
    pieces
}

/// GNU's linkers put the cold and start-up code of all inputs first, before the start files. With
/// other linkers the start files come first or last.
fn first_warm(graph: &Graph) -> usize {
    let (program, tables) = (graph.program, &graph.program.image.tables);
    let entries = tables.entries.iter().filter_map(|it| Some((program.function_at(it.0)?, it.1)));
    // The start files' own initialisers have no unwind tables.
    let is_of_start_file = |&(function, kind): &(usize, &str)| {
        let section = program.image.section(graph.address(function));
        section.is_some_and(|it| it.name == ".text")
            && (kind == "entry point" || !program.functions[function].is_whole)
    };
    let first = entries.filter(is_of_start_file).map(|it| it.0).min();
    first.filter(|&first| first < program.functions.len() / 2).unwrap_or(0)
}
