//! The instructions that a rehearsal must see run: probes, and those above the baseline.

use cpuguard_rt::Set;
use rayon::prelude::*;

use super::decode::{Code, is_plausible};
use super::program::{CALLED, Function, Program};
use super::progress::progress_bar;
use crate::binary::image::Image;

pub struct Site {
    pub address: u64,
    /// Where its function starts.
    pub function: u64,
    /// Those above the baseline. A probe has none.
    pub features: Set,
}

/// By address. A breakpoint in data would corrupt it, so what may be data is left out.
pub fn find(name: &str, image: &Image, above: Set) -> Vec<Site> {
    let program = Program::new(image, image, above, &progress_bar(name, image));
    let has_sites = |function: &&Function| function.probes || !function.features.is_empty();
    let listed = program.functions.par_iter().filter(|function| function.is_whole);
    let targets = listed.flat_map_iter(|function| &function.targets);
    let mut called: Vec<u64> = targets
        .filter(|&target| target & CALLED != 0)
        .map(|target| target & !CALLED)
        .filter(|&it| program.function_at(it).is_some_and(|at| !program.functions[at].is_whole))
        .collect();
    called.par_sort_unstable();

    let sites = |function: &Function| {
        let (start, mut sites) = (function.range.start, Vec::new());
        let mut is_code = true;
        let is_sure = function.is_whole || function.calls || called.binary_search(&start).is_ok();
        image.follow(function.range.clone(), function.is_whole, |it| {
            is_code = is_code && (is_sure || is_plausible(image, it));
            let features = it.features & function.features;
            if it.is_probe || !features.is_empty() {
                sites.push(Site { address: it.address, function: start, features });
            }
        });
        sites.retain(|_| is_code && (is_sure || function.returns));
        sites.sort_unstable_by_key(|site| site.address);
        sites
    };
    program.functions.par_iter().filter(has_sites).flat_map_iter(sites).collect()
}
