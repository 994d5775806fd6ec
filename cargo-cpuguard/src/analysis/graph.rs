//! What refers to what. The nodes are the functions, then the data that holds pointers.

use rayon::prelude::*;

use super::checks::Checks;
use super::program::{CALLED, Program};
use crate::binary::image::Sorted;

#[derive(Clone, Copy)]
pub struct Edge {
    pub to: u32,
    /// Only a CPU check leads along it.
    pub is_checked: bool,
}

pub struct Graph<'a> {
    pub program: &'a Program<'a>,
    /// An object runs from one address that something refers to, up to the next.
    objects: Sorted,
    edges: Vec<Box<[Edge]>>,
}

pub const UNREACHED: u32 = u32::MAX;

impl<'a> Graph<'a> {
    pub fn new(program: &'a Program, checks: &Checks) -> Graph<'a> {
        let (image, tables) = (program.image, &program.image.tables);
        let is_data =
            |address: &u64| image.section(*address).is_some_and(|section| section.has_state);
        let from_code = program
            .functions
            .par_iter()
            .flat_map_iter(|function| function.targets.iter().map(|target| target & !CALLED));
        let mut starts: Vec<u64> = from_code
            .chain(tables.pointers.par_iter().map(|pointer| pointer.1))
            .filter(is_data)
            .collect();
        starts.extend(
            tables
                .exports
                .iter()
                .map(|export| export.address)
                .chain(image.sections.iter().map(|section| section.range.start))
                .filter(is_data),
        );
        starts.par_sort_unstable();
        starts.dedup();
        let mut graph = Graph { program, objects: Sorted::new(starts), edges: Vec::new() };

        let resolvers = std::collections::HashSet::<usize>::from_iter(
            tables.resolvers.iter().filter_map(|&address| program.function_at(address)),
        );
        let edges = |node: usize| -> Box<[Edge]> {
            let Some(function) = program.functions.get(node) else {
                return graph
                    .pointers(node)
                    .iter()
                    .filter_map(|&(_, target)| {
                        Some(Edge { to: graph.node(target)? as u32, is_checked: false })
                    })
                    .collect();
            };
            let (gated, is_resolver) = (checks.gated.get(&node), resolvers.contains(&node));
            let edge = |target: &u64| {
                let is_checked = is_resolver && target & CALLED == 0
                    || gated.is_some_and(|gated| gated.targets.contains(&(target & !CALLED)));
                Some(Edge { to: graph.node(target & !CALLED)? as u32, is_checked })
            };
            function.targets.iter().filter_map(edge).collect()
        };
        graph.edges = (0..program.functions.len() + graph.objects.addresses.len())
            .into_par_iter()
            .map(edges)
            .collect();
        graph
    }

    fn pointers(&self, node: usize) -> &[(u64, u64)] {
        let (image, bounds) =
            (self.program.image, &self.objects.addresses[node - self.program.functions.len()..]);
        // Each slot of the GOT stands alone.
        if image.constant(bounds[0]).is_some() {
            return image.slots.find(bounds[0]).map_or(&[], |at| &image.tables.pointers[at..=at]);
        }
        let before = |address: u64| image.slots.floor(address - 1).map_or(0, |index| index + 1);
        &image.tables.pointers
            [before(bounds[0])..before(bounds.get(1).copied().unwrap_or(u64::MAX))]
    }

    pub fn node(&self, address: u64) -> Option<usize> {
        self.program
            .function_at(address)
            .or_else(|| Some(self.program.functions.len() + self.objects.find(address)?))
    }

    pub fn edges(&self, node: usize) -> &[Edge] {
        &self.edges[node]
    }

    pub fn count(&self) -> usize {
        self.edges.len()
    }

    /// Breadth first. Returns each node's parent, which for a root is itself, and the order.
    pub fn search(
        &self,
        roots: impl IntoIterator<Item = usize>,
        takes: impl Fn(&Edge) -> bool,
    ) -> (Vec<u32>, Vec<u32>) {
        let (mut parents, mut order) = (vec![UNREACHED; self.count()], Vec::new());
        for root in roots {
            if std::mem::replace(&mut parents[root], root as u32) == UNREACHED {
                order.push(root as u32);
            }
        }
        let mut next = 0;
        while let Some(&node) = order.get(next) {
            for edge in self.edges(node as usize).iter().filter(|edge| takes(edge)) {
                if parents[edge.to as usize] == UNREACHED {
                    parents[edge.to as usize] = node;
                    order.push(edge.to);
                }
            }
            next += 1;
        }
        (parents, order)
    }
}
