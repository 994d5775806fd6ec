//! What refers to what. The nodes are the functions, then the pieces of data that anything refers to.

use std::ops::Range;

use rayon::prelude::*;

use super::program::{CALLED, Program};
use crate::binary::image::Sorted;

/// For each node, a list of nodes.
struct Lists {
    starts: Vec<u32>,
    nodes: Vec<u32>,
}

impl Lists {
    fn of(&self, node: usize) -> &[u32] {
        &self.nodes[self.starts[node] as usize..self.starts[node + 1] as usize]
    }

    fn reversed(&self) -> Lists {
        let mut starts = vec![0; self.starts.len()];
        self.nodes.iter().for_each(|&node| starts[node as usize] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut nodes = vec![0; self.nodes.len()];
        for from in (0..self.starts.len() - 1).rev() {
            for &to in self.of(from) {
                starts[to as usize] -= 1;
                nodes[starts[to as usize] as usize] = from as u32;
            }
        }
        Lists { starts, nodes }
    }
}

pub struct Graph<'a> {
    pub program: &'a Program<'a>,
    /// An object runs from one address that something refers to, up to the next.
    objects: Sorted,
    targets: Lists,
    referrers: Lists,
}

impl<'a> Graph<'a> {
    pub fn new(program: &'a Program) -> Graph<'a> {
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
        let exports = tables.exports.iter().map(|export| export.address);
        let sections = image.sections.iter().map(|section| section.range.start);
        starts.extend(exports.chain(sections).filter(is_data));
        starts.par_sort_unstable();
        starts.dedup();

        let none = || Lists { starts: Vec::new(), nodes: Vec::new() };
        let mut graph =
            Graph { program, objects: Sorted::new(starts), targets: none(), referrers: none() };
        let list = |first: usize| {
            let mut part = none();
            for node in first..graph.count().min(first + 4096) {
                part.starts.push(part.nodes.len() as u32);
                let add = |target: u64| part.nodes.extend(graph.node(target).map(|it| it as u32));
                match program.functions.get(node) {
                    Some(function) => function.targets.iter().map(|it| it & !CALLED).for_each(add),
                    None => graph.pointers(node).iter().map(|pointer| pointer.1).for_each(add),
                }
            }
            part
        };
        let parts: Vec<Lists> =
            (0..graph.count()).into_par_iter().step_by(4096).map(list).collect();
        let mut targets = none();
        for part in parts {
            let before = targets.nodes.len() as u32;
            targets.starts.extend(part.starts.iter().map(|start| start + before));
            targets.nodes.extend(part.nodes);
        }
        targets.starts.push(targets.nodes.len() as u32);
        (graph.referrers, graph.targets) = (targets.reversed(), targets);
        graph
    }

    fn pointers(&self, node: usize) -> &[(u64, u64)] {
        let (image, bounds) =
            (self.program.image, &self.objects.addresses[node - self.program.functions.len()..]);
        // Each slot of the GOT stands alone.
        if image.is_in_table(bounds[0]) || image.constant(bounds[0]).is_some() {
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

    pub fn address(&self, node: usize) -> u64 {
        let functions = &self.program.functions;
        functions.get(node).map_or_else(
            || self.objects.addresses[node - functions.len()],
            |function| function.range.start,
        )
    }

    /// The objects that start within `range`.
    pub fn objects(&self, range: Range<u64>) -> Range<usize> {
        let before = |address: u64| {
            let last = address.checked_sub(1).and_then(|last| self.objects.floor(last));
            self.program.functions.len() + last.map_or(0, |index| index + 1)
        };
        before(range.start)..before(range.end)
    }

    pub fn is_function(&self, node: usize) -> bool {
        node < self.program.functions.len()
    }

    /// Whether a function calls another by its address, through a stub or through the GOT.
    pub fn calls(&self, from: usize, to: usize) -> bool {
        let call = self.address(to) | CALLED;
        self.program.functions.get(from).is_some_and(|it| it.targets.binary_search(&call).is_ok())
    }

    pub fn targets(&self, node: usize) -> impl Iterator<Item = usize> + use<'_> {
        self.targets.of(node).iter().map(|&to| to as usize)
    }

    pub fn referrers(&self, node: usize) -> impl Iterator<Item = usize> + use<'_> {
        self.referrers.of(node).iter().map(|&from| from as usize)
    }

    pub fn count(&self) -> usize {
        self.program.functions.len() + self.objects.addresses.len()
    }
}

/// The nodes that a search has come to, breadth first.
#[derive(Default)]
pub struct Search {
    /// One step nearer to a start. For a start it is itself.
    parents: Vec<u32>,
    pub order: Vec<u32>,
}

impl Search {
    pub fn new(graph: &Graph) -> Search {
        Search { parents: vec![u32::MAX; graph.count()], order: Vec::new() }
    }

    /// Goes on from each start, along what `next` gives for a node.
    pub fn extend<Nodes: Iterator<Item = usize>>(
        mut self,
        starts: impl IntoIterator<Item = usize>,
        next: impl Fn(usize) -> Nodes,
    ) -> Search {
        let mut done = self.order.len();
        starts.into_iter().for_each(|start| self.add(start, start));
        while let Some(&node) = self.order.get(done) {
            next(node as usize).for_each(|to| self.add(to, node as usize));
            done += 1;
        }
        self
    }

    pub fn add(&mut self, node: usize, parent: usize) {
        if !self.has(node) {
            self.parents[node] = parent as u32;
            self.order.push(node as u32);
        }
    }

    pub fn has(&self, node: usize) -> bool {
        self.parents[node] != u32::MAX
    }

    pub fn nodes(&self) -> impl Iterator<Item = usize> + use<'_> {
        self.order.iter().map(|&node| node as usize)
    }

    /// From `node` back to its start.
    pub fn way_back(&self, node: usize) -> impl Iterator<Item = usize> + use<'_> {
        let parent = |&node: &usize| Some(self.parents[node] as usize).filter(|&it| it != node);
        std::iter::successors(self.has(node).then_some(node), parent)
    }
}
