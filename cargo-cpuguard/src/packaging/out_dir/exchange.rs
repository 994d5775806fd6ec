//! Builds the whole new folder beside the old one, and swaps the two in one step.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::fs::{CWD, RenameFlags, getxattr, listxattr, renameat_with};

use super::plan::{Plan, entries};
use crate::packaging::list::{LIST_FILE, List};

fn sibling_of(folder: &Path) -> PathBuf {
    let mut name = OsString::from(".");
    name.extend([folder.file_name().unwrap_or_default(), ".cpuguard-swap".as_ref()]);
    folder.with_file_name(name)
}

pub fn apply(plan: &Plan, folder: &Path) -> Result<()> {
    let sibling = sibling_of(folder);
    fs::create_dir(&sibling)?;
    let swapped = fill_and_swap(plan, &sibling, folder);
    if remove_ours(&sibling).is_ok() && swapped.is_ok() {
        // Anything that is left was put into the old folder since the plan was made.
        for entry in fs::read_dir(&sibling).into_iter().flatten().flatten() {
            let place = folder.join(entry.file_name());
            let _ = renameat_with(CWD, entry.path(), CWD, place, RenameFlags::NOREPLACE);
        }
    }
    let _ = fs::remove_dir(&sibling);
    swapped
}

fn fill_and_swap(plan: &Plan, sibling: &Path, folder: &Path) -> Result<()> {
    let exists = folder.exists();
    if exists {
        fs::set_permissions(sibling, fs::metadata(folder)?.permissions())?;
        ensure!(attributes(sibling)? == attributes(folder)?, "a new folder would not be the same");
    }
    plan.write_to(sibling)?;
    for name in &plan.kept {
        fs::hard_link(folder.join(name), sibling.join(name))?;
    }
    match exists {
        true => Ok(renameat_with(CWD, sibling, CWD, folder, RenameFlags::EXCHANGE)?),
        false => Ok(fs::rename(sibling, folder)?),
    }
}

/// The file system, the owners, the mode, and extended attributes such as an access list.
fn attributes(folder: &Path) -> Result<impl PartialEq> {
    // Linux limits the list of names, and each value, to 64 KiB.
    let (metadata, mut buffer) = (fs::metadata(folder)?, vec![0u8; 1 << 16]);
    let length = listxattr(folder, &mut buffer[..]).unwrap_or(0);
    let (names, mut extended) = (buffer[..length].to_vec(), BTreeMap::new());
    for name in names.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let length = getxattr(folder, name, &mut buffer[..])?;
        extended.insert(name.to_vec(), buffer[..length].to_vec());
    }
    Ok((metadata.dev(), metadata.uid(), metadata.gid(), metadata.mode(), extended))
}

/// Removes the sibling that an interrupted run has left.
pub fn clean_up(folder: &Path) {
    let sibling = sibling_of(folder);
    if fs::symlink_metadata(&sibling).is_ok_and(|metadata| metadata.is_dir()) {
        let _ = remove_ours(&sibling);
        let _ = fs::remove_dir(sibling);
    }
}

/// The sibling is a part of the new folder, or of the old one. Its list is the first file to come
/// and the last to go, and only what that names is deleted.
fn remove_ours(sibling: &Path) -> Result<()> {
    let (list, entries) = (List::read(sibling).ok().flatten(), entries(sibling)?);
    for (name, _) in &entries {
        if list.as_ref().is_some_and(|list| list.has_file(name)) {
            fs::remove_file(sibling.join(name))?;
        }
    }
    if entries.iter().any(|(name, _)| name == LIST_FILE) {
        fs::remove_file(sibling.join(LIST_FILE))?;
    }
    Ok(())
}
