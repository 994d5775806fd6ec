//! Classes each use of a feature above the baseline.

use cpuguard_rt::Set;

use super::exposure::{Exposure, PROOF_BUDGET};
use super::gates::Gate;
use super::graph::{Graph, Search};
use super::paths::{Path, Paths};
use super::program::Program;
use super::root::Root;
use super::trials::Trials;
use super::uses::{Class, Use};
use super::values::{Cpu, Told};
use crate::base::UNREAD;

#[derive(Default)]
pub struct Classified {
    /// By class, and then the nearest to the start of the program first.
    pub uses: Vec<Use>,
    /// The exports that lead to a use with nothing on the way, by their positions.
    pub open_exports: Vec<usize>,
    /// What the file's exports tell about the CPU.
    pub tells: Told,
    paths: Paths,
}

impl Classified {
    pub fn path(&self, used: &Use) -> Option<Path> {
        let usual = || self.paths.to(used.function).filter(|_| used.class < Class::Dispatched);
        used.newer_path.clone().or_else(usual)
    }
}

/// `told` is what the file's imports tell about the CPU. With `is_imported`, another file will ask
/// what this one tells.
pub fn classify(
    program: &Program,
    baseline: Cpu,
    roots: &[(u64, Root)],
    told: &Told,
    is_imported: bool,
) -> Classified {
    let functions = &program.functions;
    let kernels =
        Vec::from_iter((0..functions.len()).filter(|&it| !functions[it].features.is_empty()));
    if kernels.is_empty() && !(is_imported && functions.iter().any(|it| it.probes)) {
        let tells = is_imported.then(|| Told::without_probes(program.image, told));
        return Classified { tells: tells.unwrap_or_default(), ..Classified::default() };
    }
    let graph = &Graph::new(program);
    let leading = &Search::new(graph).extend(kernels.iter().copied(), |node| graph.referrers(node));
    let roots = roots.iter().filter_map(|&(address, root)| Some((graph.node(address)?, root)));
    let roots = &Vec::from_iter(roots.filter(|root| leading.has(root.0)));
    let trials = Trials { graph, leading, roots, told };
    let evidence = trials.evidence(baseline, None);
    let exposure = Exposure::find(evidence, roots, |it| functions[it].features);

    let mut uses = Vec::from_iter(kernels.iter().flat_map(|&kernel| uses(&exposure, kernel)));
    let mut ranks = vec![u32::MAX; graph.count()];
    for (node, rank) in exposure.exposed.nodes().chain(exposure.reach.unchecked.nodes()).zip(0..) {
        ranks[node] = ranks[node].min(rank);
    }
    uses.sort_by_key(|it| (it.class, ranks[it.function]));
    if uses.first().is_some_and(|it| it.class == Class::Required) {
        // In a file that was compiled for a newer CPU, no check is to blame.
        let is_whole_file = exposure.required.len() > PROOF_BUDGET;
        let first = uses.iter_mut().take_while(|it| it.class == Class::Required && !is_whole_file);
        trials.explain(
            baseline,
            &exposure,
            first.filter(|it| Trials::is_behind_check(&exposure, it)),
        );
    } else {
        trials.on_newer_cpus(baseline, &exposure, &mut uses);
    }
    let open_exports = exposure.reach.roots.iter().filter_map(|&(node, root)| match root {
        Root::Export(at) | Root::Imported(at) if exposure.unsure.has(node) => Some(at),
        _ => None,
    });
    let (open_exports, tells) = (open_exports.collect(), exposure.evidence.answers.told());
    Classified { uses, open_exports, tells, paths: Paths::new(exposure) }
}

fn uses(exposure: &Exposure, function: usize) -> impl Iterator<Item = Use> {
    let Exposure { evidence, reach, .. } = exposure;
    let within = |search: &Search, most| {
        evidence.features(function, |gate| gate <= most).when(search.has(function))
    };
    let required = exposure.required.get(&function).copied().unwrap_or(Set::EMPTY);
    let mut rest = evidence.graph.program.functions[function].features;
    let classes = [
        (Class::Required, required - UNREAD),
        (Class::Unread, required | within(&exposure.unsure, Gate::Unsure)),
        (Class::Unknown, within(&exposure.unguarded, Gate::Flag)),
        (Class::Dispatched, rest.when(reach.unchecked.has(function) || reach.chosen.has(function))),
        (Class::Unused, rest),
    ];
    classes.into_iter().filter_map(move |(class, features)| {
        let features = features & rest;
        rest = rest - features;
        (!features.is_empty()).then(|| Use::new(function, features, class))
    })
}
