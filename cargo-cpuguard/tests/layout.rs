//! The source's imports go one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The names that follow `prefix` in a file's code, as in `crate::name` or `crate::{one, two}`.
fn names_after(prefix: &str, file: &Path) -> BTreeSet<String> {
    let text = fs::read_to_string(file).unwrap();
    let code = String::from_iter(text.lines().filter(|line| !line.trim().starts_with("//")));
    let first_word = |path: &str| {
        let mut words =
            path.trim().split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.next().unwrap().to_owned()
    };
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(group) => group.split('}').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(rest)],
    };
    code.split(prefix).skip(1).flat_map(names).filter(|name| !name.is_empty()).collect()
}

#[test]
fn each_folder_uses_only_those_before_it() {
    let root = fs::read_to_string(source().join("lib.rs")).unwrap();
    let declared = |line| str::split_once(line, "mod ")?.1.strip_suffix(';');
    let order = Vec::from_iter(root.lines().filter_map(declared));
    let mut imports = 0;
    for file in files(&source()) {
        let top = file.strip_prefix(source()).unwrap().iter().next().unwrap().to_str().unwrap();
        let Some(own) = order.iter().position(|name| *name == top.trim_end_matches(".rs")) else {
            assert!(["lib.rs", "main.rs"].contains(&top), "lib.rs does not list {top}");
            continue;
        };
        for name in names_after("crate::", &file) {
            assert!(order[..=own].contains(&name.as_str()), "{} uses {name}", file.display());
            imports += 1;
        }
    }
    assert!(imports > order.len());
}

#[test]
fn no_module_imports_its_parent_and_no_siblings_import_each_other() {
    let mut uses = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for file in files(&source()) {
        let module = match file.ends_with("mod.rs") {
            true => file.parent().unwrap().to_owned(),
            false => file.with_extension(""),
        };
        for name in names_after("super::", &file) {
            let sibling = module.with_file_name(&name);
            let is_module = sibling.is_dir() || sibling.with_extension("rs").is_file();
            assert!(is_module, "{} takes {name} from its parent", file.display());
            uses.entry(module.clone()).or_default().push(sibling);
        }
    }
    assert!(!uses.is_empty());
    while !uses.is_empty() {
        let is_leaf = |used: &[PathBuf]| used.iter().all(|module| !uses.contains_key(module));
        let leaf = uses.iter().find(|(_, used)| is_leaf(used)).map(|(module, _)| module.clone());
        uses.remove(&leaf.unwrap_or_else(|| panic!("a cycle among {:#?}", uses.keys())));
    }
}
