//! The ways by which functions are reached.

use std::collections::HashMap;

use super::exposure::Exposure;
use super::graph::Search;
use super::root::Root;

/// A root, and the functions from it on.
pub type Path = (Root, Vec<usize>);

#[derive(Default)]
pub struct Paths {
    /// From the ways with the least on them to those with the most.
    searches: Vec<Search>,
    roots: HashMap<usize, Root>,
    functions: usize,
}

impl Paths {
    pub fn new(exposure: Exposure) -> Paths {
        Paths {
            searches: vec![
                exposure.exposed,
                exposure.unsure,
                exposure.unguarded,
                exposure.reach.unchecked,
            ],
            roots: exposure.reach.roots.into_iter().rev().collect(),
            functions: exposure.evidence.graph.program.functions.len(),
        }
    }

    pub fn to(&self, function: usize) -> Option<Path> {
        let mut way = vec![function];
        for search in &self.searches {
            let last = way[way.len() - 1];
            way.extend(
                search.way_back(last).skip(1).take_while(|_| !self.roots.contains_key(&last)),
            );
        }
        let root = *self.roots.get(way.last()?)?;
        way.retain(|&node| node < self.functions);
        way.reverse();
        Some((root, way))
    }
}
