//! `rehearse` beside the plain command, and beside QEMU.

use std::fs;
use std::process::Command;

use cpuguard_lab::tools::{lab, tool};
use cpuguard_lab::{Project, Run};

use crate::{medians, seconds, table};

/// With the kernels that a Nehalem would choose, so that the plain run does the same work.
const SAME_KERNELS: [(&str, &str); 3] = [
    ("OPENBLAS_CORETYPE", "Nehalem"),
    ("OPENBLAS_NUM_THREADS", "1"),
    ("NPY_DISABLE_CPU_FEATURES", "X86_V3 X86_V4 AVX512_ICL AVX512_SPR"),
];
const NUMPY: &str = "import numpy as np
a = np.random.default_rng(1).random((1000, 1000))
for _ in range(20): np.sort(np.exp(a @ a / 1000), axis=None); np.fft.rfft2(a)";
const PYTHON: &str = "counts = {}
for at in range(50_000_000): counts[at % 999] = counts.get(at % 999, 0) + 1";

pub fn all() {
    let (project, python) = (Project::new("rehearsed"), lab("tools/bin/python3"));
    let pip =
        ["-m", "pip", "install", "--no-deps", "--target=.", "numpy==2.4.0", "llvmlite==0.50.0"];
    project.command(&python).args(pip).run().succeeds();
    let (python, cache) = (python.to_str().unwrap(), project.folder.join("cache"));
    let project = SAME_KERNELS.iter().fold(project, |project, it| project.env(it.0, it.1));
    for (title, words, with_qemu) in [
        ("A NumPy workload", [python, "-c", NUMPY], true),
        ("Plain Python", [python, "-c", PYTHON], false),
        ("500 small processes", ["sh", "-c", "for _ in $(seq 500); do /bin/true; done"], false),
        ("Loading a library of 179 MB", [python, "-c", "import llvmlite.binding"], false),
    ] {
        let rehearse = |engine: &str, cache: &str| {
            let mut command =
                tool(&project, &format!("rehearse --baseline x86-64-v2 --engine {engine}"));
            command.arg(words[0]).arg("--").args(&words[1..]);
            command.env("XDG_CACHE_HOME", project.folder.join(cache));
            command
        };
        let mut plain = project.command(words[0]);
        plain.args(&words[1..]);
        let mut commands = vec![rehearse("native", "kept"), rehearse("native", "cache"), plain];
        commands[0].run().succeeds();
        let time = |command: &mut Command| {
            let _ = fs::remove_dir_all(&cache);
            seconds(command, &[0])
        };
        let mut figures = medians(5, &mut commands, time);
        figures.extend(with_qemu.then(|| time(&mut rehearse("qemu", "kept"))));
        let names = ["rehearse", "rehearse, nothing cached", "plain", "rehearse --engine qemu"];
        table(title, "s", &names[..figures.len()], &figures);
    }
    fs::remove_dir_all(&project.folder).unwrap();
}
