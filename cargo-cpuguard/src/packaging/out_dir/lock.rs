//! Locks the folders themselves, which needs no file and so leaves none.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::base::lock;

pub struct FolderLock {
    /// It stays the same while the folder is created or exchanged.
    parent: Option<File>,
    /// Two containers that mount one folder see different parents.
    _folder: Option<File>,
}

impl FolderLock {
    pub fn acquire(folder: &Path) -> io::Result<FolderLock> {
        let take = |path: &Path, unless: ErrorKind| match File::open(path) {
            Ok(file) => lock::acquire(&file, folder).map(|()| Some(file)),
            Err(error) if error.kind() == unless => Ok(None),
            Err(error) => Err(error),
        };
        let parent =
            folder.parent().map_or(Ok(None), |up| take(up, ErrorKind::PermissionDenied))?;
        if parent.is_none() {
            fs::create_dir_all(folder)?;
        }
        Ok(FolderLock { parent, _folder: take(folder, ErrorKind::NotFound)? })
    }

    pub fn covers_parent(&self) -> bool {
        self.parent.is_some()
    }
}
