//! Where variants wait until all have passed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::project::{Project, Purpose, WorkFolder};

/// Its path is always the same, so what an interrupted run leaves goes with the next.
pub struct Staging {
    pub path: PathBuf,
    /// Its lock covers `path` too.
    pub work: WorkFolder,
}

impl Staging {
    pub fn lock(project: &Project) -> Result<Staging> {
        let (work, path) =
            (project.lock(Purpose::Variants)?, project.tools_folder().join("staged"));
        let _ = fs::remove_dir_all(&path);
        fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Staging { path, work })
    }

    /// Copies `program` here under the name `file`.
    pub fn add(&self, program: &Path, file: &str) -> Result<PathBuf> {
        let staged = self.path.join(file);
        fs::copy(program, &staged).with_context(|| format!("cannot write {}", staged.display()))?;
        Ok(staged)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}
