//! Each mistake in `tests/ui` gives the errors in the `.stderr` file beside it.
//! `UPDATE_SNAPSHOTS=1` writes those files.

use std::fs;
use std::path::Path;

use cpuguard_lab::{Project, repository};

/// One of rustc's one-line errors, with the source that it points at. The words around a
/// constant's panic, and the labels of rustc's own errors, change from one version to the next.
fn render(error: &str, source: &str) -> Option<String> {
    let (place, message) = error.split_once(": error")?;
    let [line, column] =
        [1, 2].map(|at| place.split(':').nth(at).unwrap().parse::<usize>().unwrap());
    let message = match message.split_once("evaluation panicked: ") {
        Some((_, panic)) => panic.split(": evaluation of ").next()?,
        // What is unstable changes too.
        None if message.starts_with("[E0658]") => return None,
        None => message.strip_prefix(": ").or(message.split(": ").nth(1))?,
    };
    Some(format!("error: {message}\n{}\n{:>column$}\n", source.lines().nth(line - 1)?, "^"))
}

fn check(folder: &Path) {
    let cases = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let cases = Vec::from_iter(cases.filter(|path| path.extension() == Some("rs".as_ref())));
    let name = |case: &Path| format!("examples/{}", case.file_name().unwrap().display());
    let mut project = Project::new(folder.file_name().unwrap().to_str().unwrap()).debug();
    for case in &cases {
        project = project.file(&name(case), &(fs::read_to_string(case).unwrap() + "fn main() {}"));
    }
    let outcome = project.cargo("build --examples --keep-going --message-format=short");
    let errors = outcome.exits(101).stderr.replace("examples\\", "examples/");
    for case in &cases {
        let source = fs::read_to_string(case).unwrap();
        let own = errors.lines().filter(|line| line.starts_with(&name(case)));
        let rendered = String::from_iter(own.filter_map(|error| render(error, &source)));
        let snapshot = case.with_extension("stderr");
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&snapshot, &rendered).unwrap();
        }
        let expected = fs::read_to_string(snapshot).unwrap().replace('\r', "");
        assert!(!rendered.is_empty() && rendered == expected, "{case:?}:\n{rendered}\n{errors}");
    }
}

#[test]
fn mistakes_in_an_export() {
    check(&repository().join("tests/ui"));
}

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
#[test]
fn results_whose_registers_cannot_be_known() {
    check(&repository().join("tests/ui/x86_64_linux"));
}
