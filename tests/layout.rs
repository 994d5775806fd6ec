//! The source's imports go one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn source(package: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(package).join("src")
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Every path in a file that starts with `crate` or `super`, with braces expanded. Tests inside
/// the file do not count, nor do macros' `$crate` paths, which are used in the user's crate.
fn paths(file: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
    let code = String::from_iter(lines.filter(|line| !line.trim().starts_with("//")));
    let code = code.replace("$crate", "");
    let starts = code.match_indices("crate::").chain(code.match_indices("super::"));
    starts.flat_map(|(at, _)| expand(&mut &code[at..])).collect()
}

fn expand(text: &mut &str) -> Vec<Vec<String>> {
    *text = text.trim_start();
    let mut found = Vec::new();
    if text.starts_with('{') {
        while let Some(rest) = text.strip_prefix(['{', ',']) {
            *text = rest;
            found.extend(expand(text));
            *text = &text[text.find([',', '}']).unwrap()..];
        }
        *text = &text[1..];
        return found;
    }
    let end = text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap();
    let (word, rest) = text.split_at(end);
    *text = rest.strip_prefix("::").unwrap_or(rest);
    let tails = if rest.starts_with("::") { expand(text) } else { vec![Vec::new()] };
    tails.into_iter().map(|tail| [vec![word.to_owned()], tail].concat()).collect()
}

/// The module of a file, and each module that it names, as paths from the crate's root.
fn imports(source: &Path, file: &Path) -> (PathBuf, BTreeSet<PathBuf>) {
    let relative = file.strip_prefix(source).unwrap().with_extension("");
    let is_folder = ["mod", "lib", "main"].iter().any(|name| relative.ends_with(name));
    let own = if is_folder { relative.parent().unwrap().to_owned() } else { relative };
    let exists = |module: &PathBuf| {
        source.join(module).is_dir() || source.join(module).with_extension("rs").is_file()
    };
    let resolve = |path: Vec<String>| {
        let start = if path[0] == "super" { own.parent().unwrap() } else { Path::new("") };
        let deeper = (2..=path.len()).map(|end| start.join(path[1..end].join("/")));
        deeper.take_while(exists).last()
    };
    // What is left over is a macro, or a module that `#[path]` chooses.
    let used = paths(file).into_iter().filter_map(resolve).collect();
    (own, used)
}

#[test]
fn each_folder_uses_only_those_before_it() {
    for package in ["cpuguard-rt", "cargo-cpuguard"] {
        is_in_order(&source(package));
    }
}

fn is_in_order(source: &Path) {
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declared = |line| str::split_once(line, "mod ")?.1.strip_suffix(';');
    let order = Vec::from_iter(root.lines().filter_map(declared));
    let position = |module: &Path| order.iter().position(|name| module.starts_with(name));
    let mut count = 0;
    for file in files(source) {
        let (own, used) = imports(source, &file);
        for used in used {
            assert!(position(&used) <= position(&own), "{own:?} uses {used:?}");
            count += 1;
        }
    }
    assert!(count > order.len());
}

#[test]
fn no_two_modules_import_each_other() {
    for package in ["", "cpuguard-build", "cpuguard-macros", "cpuguard-rt", "cargo-cpuguard"] {
        has_no_cycle(&source(package));
    }
}

fn has_no_cycle(source: &Path) {
    let mut uses = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for file in files(source) {
        let (own, used) = imports(source, &file);
        for used in used.into_iter().filter(|used| !used.starts_with(&own)) {
            assert!(!own.starts_with(&used), "{own:?} imports its parent");
            // An import between two folders counts for the folders.
            let shared = own.iter().zip(&used).take_while(|(own, used)| own == used).count();
            let sibling = |module: &Path| PathBuf::from_iter(module.iter().take(shared + 1));
            uses.entry(sibling(&own)).or_default().push(sibling(&used));
        }
    }
    assert!(!uses.is_empty());
    while !uses.is_empty() {
        let is_leaf = |used: &[PathBuf]| used.iter().all(|module| !uses.contains_key(module));
        let leaf = uses.iter().find(|(_, used)| is_leaf(used)).map(|(module, _)| module.clone());
        uses.remove(&leaf.unwrap_or_else(|| panic!("a cycle among {:#?}", uses.keys())));
    }
}
