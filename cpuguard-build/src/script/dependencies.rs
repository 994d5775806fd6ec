//! Tells whether any C or C++ is compiled into a package.

use std::collections::HashSet;
use std::process::Command;

use cargo_metadata::{DependencyKind, Package};

use crate::cargo;

const C_BUILDERS: [&str; 7] =
    ["cc", "cmake", "autotools", "cxx-build", "cpp_build", "meson", "gcc"];

fn is_c_builder(name: &str) -> bool {
    C_BUILDERS.contains(&name) || name.ends_with("-src")
}

pub fn build_c(package: &Package) -> bool {
    if let Some((linked, all)) = tree("normal,no-proc-macro").zip(tree("normal,build")) {
        return any_uses_a_builder(&linked, &all);
    }
    cargo::tell(
        "warning",
        "`cargo tree --frozen` failed, so C flags count only if this package builds C itself",
    );
    (package.dependencies.iter()).any(|dependency| {
        dependency.kind == DependencyKind::Build && is_c_builder(&dependency.name)
    })
}

/// Lines of a depth and a package.
fn tree(edges: &str) -> Option<String> {
    let mut command = Command::new(cargo::path("CARGO"));
    command.args(["tree", "--frozen", "--prefix=depth", "--color=never", "--edges", edges]);
    command.args(["--no-default-features", "--features", &cargo::variable("CARGO_CFG_FEATURE")]);
    let output = command.args(["--target", &cargo::variable("TARGET")]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

fn entries(tree: &str) -> impl Iterator<Item = (usize, &str)> {
    tree.lines().filter_map(|line| {
        let (depth, package) = line.split_at(line.find(|letter: char| !letter.is_ascii_digit())?);
        Some((depth.parse().ok()?, package.split(' ').next()?))
    })
}

/// C that a build tool or a macro compiles for itself is not in the program.
fn any_uses_a_builder(linked: &str, all: &str) -> bool {
    let linked: HashSet<&str> = entries(linked).map(|(_, name)| name).collect();
    let mut ancestors = Vec::new();
    entries(all).any(|(depth, name)| {
        ancestors.truncate(depth);
        let parent = ancestors.last().copied();
        ancestors.push(name);
        is_c_builder(name)
            && !linked.contains(name)
            && parent.is_some_and(|parent| linked.contains(parent))
    })
}

#[test]
fn only_linked_packages_count() {
    let linked = "0app v1.0.0 (/app)\n1zstd-sys v2.0.0\n";
    assert!(any_uses_a_builder(linked, "0app v1.0.0 (/app)\n1zstd-sys v2.0.0\n2cc v1.2.0\n"));
    assert!(!any_uses_a_builder(
        linked,
        "0app v1.0.0 (/app)\n1zstd-sys v2.0.0\n1tool v1.0.0\n2cc v1.2.0\n"
    ));
}
