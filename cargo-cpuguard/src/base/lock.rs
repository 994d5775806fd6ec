//! Makes runs of the tool take turns. The system ends these locks when their holders die.

use std::fs::File;
use std::io;
use std::path::Path;

use fs4::{FileExt, TryLockError};

use super::terminal::say;

/// Locks `file`, which stands for `folder`, until it is closed.
pub fn acquire(file: &File, folder: &Path) -> io::Result<()> {
    match FileExt::try_lock(file) {
        Ok(()) => Ok(()),
        Err(TryLockError::WouldBlock) => {
            say_waiting(folder);
            FileExt::lock(file)
        }
        // Some network file systems have no locks. Cargo goes on there too.
        Err(TryLockError::Error(error)) => {
            let folder = folder.display();
            say(&format!("warning: cannot lock {folder}, so run one command at a time: {error}"));
            Ok(())
        }
    }
}

pub fn say_waiting(folder: &Path) {
    say(&format!("waiting for another `cargo cpuguard` to finish with {}", folder.display()));
}
