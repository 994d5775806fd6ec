//! Reads a machine from a level, a list of features or a rustc CPU name.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use cpuguard_build::internal::parse;
use cpuguard_rt::{Arch, Machine};

use crate::base::target;

/// The CPU that `name` means on the first of `targets` that knows it.
pub fn machine(name: &str, targets: &BTreeSet<String>) -> Result<(Arch, Machine)> {
    let mut problem = String::new();
    for compiler in targets.iter().filter_map(|triple| target::compiler(triple)).take(8) {
        let arch = Arch::of_triple(&compiler.target);
        let features = parse(arch, name).map(|spec| spec.enabled(arch.table())).or_else(|error| {
            compiler
                .probe(&[format!("-Ctarget-cpu={}", name.to_lowercase())])
                .map(|probed| probed.enabled)
                .map_err(|_| error)
        });
        match features {
            Ok(features) => return Ok((arch, Machine::with(arch, features))),
            Err(error) => problem = error,
        }
    }
    Err(anyhow!("--cpu is no CPU name that rustc knows, and: {problem}"))
}
