//! The libraries that an ELF file loads from beside itself, through `$ORIGIN`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::elf;

use super::input::Input;

/// Adds them to `inputs`, and what they load in the same way. `open` reads one file.
pub fn add_libraries(
    inputs: &mut Vec<Input>,
    path: &Path,
    open: impl Fn(&Path) -> Result<Vec<Input>>,
) -> Result<()> {
    // The loader takes a program's origin from where it really is.
    let real = path.canonicalize()?;
    let first = if path.is_symlink() { real.clone() } else { path.to_owned() };
    let (mut seen, mut pending) = (HashSet::from([real]), vec![(0, first, Vec::new())]);
    while let Some((at, path, mut inherited)) = pending.pop() {
        let Some(input) = inputs.get(at).filter(|input| input.member.is_none()) else { continue };
        let Ok(file) = object::read::elf::ElfFile64::<object::Endianness>::parse(&*input.bytes)
        else {
            continue;
        };
        let Ok(table) = file.elf_dynamic_table() else { continue };
        let strings = |tag| {
            let entries = table.iter().filter(|entry| entry.tag == tag);
            Vec::from_iter(
                entries.filter_map(|entry| str::from_utf8(table.string(entry).ok()?).ok()),
            )
        };
        let origin = path.parent().unwrap_or(Path::new(""));
        let folders = |tag| {
            Vec::from_iter(
                strings(tag)
                    .into_iter()
                    .flat_map(|list| list.split(':'))
                    .filter_map(|it| expand(it, origin)),
            )
        };
        // `DT_RPATH` also serves the libraries that a file loads, unless there is a `DT_RUNPATH`.
        let searched = match strings(elf::DT_RUNPATH).is_empty() {
            true => {
                inherited.splice(..0, folders(elf::DT_RPATH));
                inherited.clone()
            }
            false => folders(elf::DT_RUNPATH),
        };
        let find = |name: &str| match name.contains('/') {
            true => expand(name, origin).filter(|it| it.is_file()),
            false => searched.iter().map(|folder| folder.join(name)).find(|it| it.is_file()),
        };
        for library in Vec::from_iter(strings(elf::DT_NEEDED).into_iter().filter_map(find)) {
            if seen.insert(library.canonicalize()?) {
                pending.push((inputs.len(), library.clone(), inherited.clone()));
                inputs.extend(
                    open(&library)?.into_iter().map(|input| Input { is_inner: true, ..input }),
                );
            }
        }
    }
    Ok(())
}

fn expand(path: &str, origin: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix("$ORIGIN").or_else(|| path.strip_prefix("${ORIGIN}"))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| origin.join(rest.trim_start_matches('/')))
}
