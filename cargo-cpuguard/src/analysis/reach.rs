//! What can be reached from the roots, with and without passing a check.

use super::evidence::Evidence;
use super::gates::Gate;
use super::graph::Search;
use super::root::Root;

pub struct Reach {
    /// Those that no check of the file's own guards. The ones that run at start-up come first.
    pub roots: Vec<(usize, Root)>,
    /// From every root and export.
    pub anyhow: Search,
    /// What lies behind a check, whatever else leads to it.
    pub chosen: Search,
    /// What `roots` lead to with no firm check on the way.
    pub unchecked: Search,
}

impl Reach {
    pub fn new(evidence: &Evidence, roots: &[(usize, Root)]) -> Reach {
        let graph = evidence.graph;
        let exports = graph.program.image.tables.exports.iter();
        let visible = exports.filter_map(|export| graph.node(export.address));
        let anyhow = evidence.search(roots.iter().map(|root| root.0).chain(visible), Gate::Check);

        let studied = anyhow.nodes().filter(|&node| evidence.gates(node).is_some());
        let checked =
            studied.flat_map(|from| evidence.edges(from)).filter(|it| it.1 == Gate::Check);
        let by_importers = roots.iter().filter(|root| matches!(root.1, Root::Chosen(_)));
        let chosen = checked.map(|it| it.0).chain(by_importers.map(|root| root.0));
        let chosen = evidence.search(chosen, Gate::Check);
        // C libraries often leave their kernels visible. Their own checks then decide.
        let is_open = |(node, root): &(usize, Root)| root.is_surely_called() || !chosen.has(*node);
        let roots = Vec::from_iter(roots.iter().copied().filter(is_open));
        let unchecked = evidence.search(roots.iter().map(|root| root.0), Gate::Weak);
        Reach { roots, anyhow, chosen, unchecked }
    }
}
