//! Changes the user's folder all at once, or not at all.
//!
//! [`plan`] checks everything first. [`exchange`] then swaps in a whole new folder where it can,
//! and elsewhere [`journal`] replaces the files one by one, in a way that can be undone.

#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "no_exchange.rs")]
mod exchange;
mod journal;
#[cfg_attr(windows, path = "lock_windows.rs")]
mod lock;
mod plan;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::list::List;
use lock::FolderLock;
use plan::Plan;

/// Undoes an interrupted run, and finds what can be found wrong before a long build.
pub fn prepare(folder: &Path, target: &str) -> Result<()> {
    if folder.exists() {
        let (folder, _lock) = take(folder)?;
        plan::existing_list(&folder, target)?;
    }
    Ok(())
}

/// Puts the files that `built` lists, which are in `staging`, into `folder`.
pub fn install(staging: &Path, built: &List, folder: &Path) -> Result<()> {
    let (folder, lock) = take(folder)?;
    ensure!(!folder.starts_with(staging.canonicalize()?), "the build itself uses that folder");
    let plan = Plan::new(staging, built, &folder)?;
    // A shell that is in the folder would be left in the old one.
    let is_in_use = Path::new(".").canonicalize().is_ok_and(|here| here.starts_with(&folder));
    let may_exchange = lock.covers_parent() && !plan.has_other_files && !is_in_use;
    // An exchange that fails has changed nothing.
    if may_exchange && exchange::apply(&plan, &folder).is_ok() {
        return Ok(());
    }
    journal::apply(&plan, &folder)
}

/// The folder's real path, locked, and with nothing left of an interrupted run.
fn take(folder: &Path) -> Result<(PathBuf, FolderLock)> {
    let folder = resolve(&std::path::absolute(folder)?)?;
    ensure!(folder.is_dir() || !folder.exists(), "it is not a folder");
    let lock = FolderLock::acquire(&folder)?;
    if lock.covers_parent() {
        exchange::clean_up(&folder);
    }
    journal::roll_back(&folder).context("cannot undo an interrupted run")?;
    Ok((folder, lock))
}

/// Follows links, so that every name of a folder leads to one lock, and no link is replaced.
fn resolve(folder: &Path) -> Result<PathBuf> {
    match (folder.parent(), folder.file_name()) {
        (Some(parent), Some(name)) if !folder.exists() => {
            fs::create_dir_all(parent)?;
            Ok(parent.canonicalize()?.join(name))
        }
        _ => Ok(folder.canonicalize()?),
    }
}

/// The lab tests much more, but on Linux alone.
#[test]
fn installs_at_once_all_land_and_leave_nothing_else() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("dist");
    let install_as = |program: &str, version: u8| {
        let staging = tempfile::tempdir().unwrap();
        fs::write(staging.path().join(program), [version]).unwrap();
        let mut built = List::new("target");
        built.variants.push(super::list::Entry {
            program: program.to_owned(),
            file: program.to_owned(),
            baseline: String::new(),
            requires: Vec::new(),
            fallback: None,
        });
        install(staging.path(), &built, &folder).unwrap();
    };
    let programs = ["a", "b", "c", "d"];
    std::thread::scope(|scope| {
        for program in programs {
            scope.spawn(move || (0..=5).for_each(|version| install_as(program, version)));
        }
    });
    let list = List::read(&folder).unwrap().unwrap();
    for program in programs {
        assert!(list.has_file(program) && fs::read(folder.join(program)).unwrap() == [5]);
    }
    assert_eq!([root.path(), &folder].map(|path| fs::read_dir(path).unwrap().count()), [1, 5]);
}
