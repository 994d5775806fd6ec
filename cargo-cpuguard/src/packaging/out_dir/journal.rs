//! Replaces a folder's files one by one, and keeps what it takes to undo that.
//!
//! The journal is a folder within the user's, and so on the same file system:
//!
//! - `new/` has the files that are yet to be moved in.
//! - `undo/old/` has the files that were replaced or removed.
//! - `undo/added/` has an empty file for each name that was not there before.
//!
//! While `undo/` exists, the change is not made. Renaming it to `done/` makes it.

use std::fs;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::plan::{Plan, entries};
use crate::packaging::list::LIST_FILE;

const JOURNAL: &str = ".cpuguard-journal";

pub fn apply(plan: &Plan, folder: &Path) -> Result<()> {
    let (journal, existed) = (folder.join(JOURNAL), folder.exists());
    let Err(error) = replace_all(plan, folder, &journal) else {
        // The next run removes what this cannot.
        let _ = fs::remove_dir_all(&journal);
        return Ok(());
    };
    roll_back(folder).with_context(|| {
        format!("{error}. It may be half changed until the next build, since undoing failed too")
    })?;
    if !existed {
        let _ = fs::remove_dir(folder);
    }
    Err(error.into())
}

fn replace_all(plan: &Plan, folder: &Path, journal: &Path) -> io::Result<()> {
    let [new, old, added] = ["new", "undo/old", "undo/added"].map(|part| journal.join(part));
    [&new, &old, &added].into_iter().try_for_each(fs::create_dir_all)?;
    plan.write_to(&new)?;
    let replace = |name: &str| {
        let place = folder.join(name);
        if place.symlink_metadata().is_err() {
            fs::write(added.join(name), "")?;
        // With a link the name is never missing. Windows moves a running program, but does not replace it.
        } else if cfg!(windows) || fs::hard_link(&place, old.join(name)).is_err() {
            fs::rename(&place, old.join(name))?;
        }
        fs::rename(new.join(name), place)
    };
    plan.written.iter().try_for_each(|name| replace(name))?;
    plan.stale.iter().try_for_each(|name| fs::rename(folder.join(name), old.join(name)))?;
    replace(LIST_FILE)?;
    fs::rename(journal.join("undo"), journal.join("done"))
}

/// Undoes a change that was not finished, and removes the journal. It may be interrupted too.
pub fn roll_back(folder: &Path) -> Result<()> {
    let journal = folder.join(JOURNAL);
    let Ok(metadata) = journal.symlink_metadata() else { return Ok(()) };
    ensure!(metadata.is_dir(), "{JOURNAL} is not a folder");
    let [old, added] = ["undo/old", "undo/added"].map(|part| journal.join(part));
    for (name, _) in entries(&old)? {
        fs::rename(old.join(&name), folder.join(name))?;
    }
    for (name, _) in entries(&added)? {
        if folder.join(&name).symlink_metadata().is_ok() {
            fs::remove_file(folder.join(name))?;
        }
    }
    Ok(fs::remove_dir_all(journal)?)
}
