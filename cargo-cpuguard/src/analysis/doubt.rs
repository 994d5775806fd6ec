//! Weighs the branches that may be CPU checks. Programs keep the answer in a field or pass it as
//! an argument, where [`super::checks`] loses it, and then choose a kernel by it.

use std::collections::{HashMap, HashSet};

use cpuguard_rt::feature::x86;
use cpuguard_rt::{Arch, Set};

use super::body::Body;
use super::decode::{EQUALITY, Flow};
use super::graph::Graph;
use super::program::CALLED;

/// A kernel is called within this many branches of the test that chooses it.
const NEAREST_BRANCHES: u32 = 4;
/// Each takes a pass over the function.
const MOST_LOOPS: usize = 16;

struct Examined {
    body: Body,
    /// Blocks that end by testing a flag, with a way on to a return whichever way that goes.
    chooses: Vec<bool>,
    returns: Vec<bool>,
    /// The blocks that refer to each node, but for those that choose among addresses by a flag.
    sites: HashMap<usize, [Vec<usize>; 2]>,
}

/// Whether there are features here that compilers do not use by themselves, such as AES. People
/// who use them nearly always check, so any flag may be that check.
pub fn is_deliberate(arch: Arch, features: Set) -> bool {
    let table = arch.table();
    let in_levels = table.enforced(table.level_sets.iter().copied().collect(), Set::EMPTY);
    !(in_levels | x86::APXF.when(arch.is_x86())).contains(features)
}

pub struct Doubt<'a> {
    graph: &'a Graph<'a>,
    bodies: HashMap<usize, Option<Examined>>,
}

impl<'a> Doubt<'a> {
    pub fn new(graph: &'a Graph) -> Doubt<'a> {
        Doubt { graph, bodies: HashMap::new() }
    }

    fn examined(&mut self, function: usize) -> Option<&Examined> {
        const MOST_KEPT: usize = 256;
        if self.bodies.len() > MOST_KEPT {
            self.bodies.clear();
        }
        let (graph, program) = (self.graph, self.graph.program);
        let examine = || {
            let body = Body::new(program, &program.functions[function])?;
            let returns = body.leading_to(|block| body.blocks[block].leaves);
            let chooses = (0..body.blocks.len())
                .map(|block| forks(&body, &returns, block) && body.tests_flag(block))
                .collect::<Vec<_>>();
            let is_choice = |block: usize, at: usize| {
                if at + 1 == body.of(block).len() {
                    chooses[block]
                } else {
                    body.depends_on_flag(block, at)
                }
            };
            let mut sites = HashMap::<usize, [Vec<usize>; 2]>::new();
            for site in body.sites(is_choice) {
                let Some(node) = graph.node(site.target) else { continue };

                sites.entry(node).or_default()[site.role]
                    .extend((!site.is_chosen).then_some(site.block));
            }
            Some(Examined { body, chooses, returns, sites })
        };
        self.bodies.entry(function).or_insert_with(examine).as_ref()
    }

    /// Whether a flag that is tested just before decides if `function` calls or takes `node`.
    pub fn of_edge(&mut self, function: usize, node: usize, is_deliberate: bool) -> bool {
        let reach = if is_deliberate { u32::MAX } else { NEAREST_BRANCHES };
        let Some(examined) = self.examined(function) else { return true };
        examined.sites.get(&node).is_some_and(|[taken, called]| {
            examined.may_skip(taken, reach) || taken != called && examined.may_skip(called, reach)
        })
    }

    /// Those of `features` for which `function` has another way to do its work, chosen by a flag.
    pub fn of_uses(&mut self, function: usize, features: Set) -> Set {
        const LONGEST_EXIT: usize = 24;
        let is_deliberate = is_deliberate(self.graph.program.image.arch, features);
        let Some(Examined { body, chooses, .. }) = self.examined(function) else { return features };
        let used = Vec::from_iter((0..body.blocks.len()).map(|block| {
            body.of(block).iter().map(|instruction| instruction.features).collect::<Set>()
        }));
        // An early return is no other way. One that calls, loops or is long may be.
        let works = body.leading_to(|block| {
            let (instructions, successors) = (body.of(block), &body.blocks[block].successors);
            let calls = instructions.iter().any(|instruction| instruction.flow == Flow::Call)
                || body.blocks[block].leaves
                    && instructions.last().is_some_and(|last| last.flow != Flow::Return);
            let loops = successors.iter().any(|&next| next <= block && !body.blocks[next].leaves);
            is_deliberate
                || used[block].meets(features)
                || calls
                || loops
                || instructions.len() > LONGEST_EXIT
        });
        let is_check =
            Vec::from_iter(body.blocks.iter().zip(chooses).map(|(block, &chooses)| {
                chooses && block.successors.iter().all(|&next| works[next])
            }));
        // Where one feature is used for sure, the whole function was compiled for it and the others.
        let goals = Vec::from_iter(used.iter().map(|used| u64::from(used.meets(features))));
        features.when(body.unavoidable(&goals, &is_check, |_| true) == 0)
    }

    /// Whether `function` is ordinary code that was merely compiled for a newer CPU. Nobody chooses that at run time.
    pub fn is_ordinary(&self, function: usize) -> bool {
        const SHORTEST: u32 = 24;
        let (program, function) = (self.graph.program, &self.graph.program.functions[function]);
        let callees = function
            .targets
            .iter()
            .filter(|&target| target & CALLED != 0)
            .filter_map(|target| program.function_at(target & !CALLED));
        !function.computes
            && function.instructions >= SHORTEST
            && callees.into_iter().all(|callee| !program.functions[callee].computes)
    }
}

/// Whether the block has more than one way on to a return. An assertion has not.
fn forks(body: &Body, returns: &[bool], block: usize) -> bool {
    let block = &body.blocks[block];
    // A program may also end without returning, and then no way counts for more than another.
    let ways = block.successors.iter().filter(|&&next| returns[next] || !returns[0]).count();
    ways + usize::from(block.leaves) > 1
}

impl Examined {
    fn may_skip(&self, sites: &[usize], reach: u32) -> bool {
        let Examined { body, chooses, returns, .. } = self;
        let (mut goals, mut is_check) =
            (vec![0; body.blocks.len()], vec![false; body.blocks.len()]);
        let mut pending =
            std::collections::VecDeque::from_iter(sites.iter().map(|&block| (block, 0)));
        let mut seen = HashSet::new();
        sites.iter().for_each(|&block| goals[block] = 1);
        while let Some((block, branches)) = pending.pop_front() {
            for &earlier in body.blocks[block]
                .predecessors
                .iter()
                .filter(|&&earlier| branches < reach && seen.insert(earlier))
            {
                // Assembly may take its flag in a whole register, where it looks like a null pointer.
                let is_wide_flag = reach > NEAREST_BRANCHES
                    && branches == 0
                    && body
                        .of(earlier)
                        .last()
                        .is_some_and(|last| last.effect.condition == EQUALITY);
                is_check[earlier] =
                    chooses[earlier] || is_wide_flag && forks(body, returns, earlier);
                match forks(body, returns, earlier) {
                    true => pending.push_back((earlier, branches + 1)),
                    false => pending.push_front((earlier, branches)),
                }
            }
        }
        let ends = |block: usize| {
            if returns[0] {
                body.blocks[block].leaves
            } else {
                body.blocks[block].successors.is_empty()
            }
        };
        // The test that ends a loop is no choice: one of its ways only leads back to it.
        for check in
            Vec::from_iter((0..is_check.len()).filter(|&block| is_check[block]).take(MOST_LOOPS))
        {
            let (goes_on, goes_back) = (
                body.leading_around(ends, |block| block == check),
                body.leading_to(|block| block == check),
            );
            is_check[check] =
                body.blocks[check].successors.iter().all(|&next| goes_on[next] || !goes_back[next]);
        }
        // Nor is any test from which every way to the end passes a site.
        let (escapes, arrives) = (
            body.leading_around(ends, |block| goals[block] != 0),
            body.leading_to(|block| goals[block] != 0),
        );
        (0..goals.len()).for_each(|block| is_check[block] &= escapes[block] || !arrives[block]);
        (sites.is_empty() || is_check.contains(&true))
            && body.unavoidable(&goals, &is_check, |next| {
                returns[next] || arrives[next] || !returns[0]
            }) == 0
    }
}
