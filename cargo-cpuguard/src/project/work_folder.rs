//! A target folder of the tool's own, so that no command changes what the user has built.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::base::lock;

/// Each has its own folder, since their flags differ and each would make the other rebuild.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// With the user's flags, to audit or rehearse.
    Check,
    Variants,
}

/// Keep it until the artifacts have been read. Cargo's own lock ends with Cargo, and another
/// build would then put its files under the same names.
pub struct WorkFolder {
    pub path: PathBuf,
    lock: File,
}

impl WorkFolder {
    pub fn lock(target_folder: &Path, purpose: Purpose) -> Result<WorkFolder> {
        let path = tools_folder(target_folder).join(match purpose {
            Purpose::Check => "check",
            Purpose::Variants => "build",
        });
        let open = || {
            create_target_folder(target_folder)?;
            fs::create_dir_all(tools_folder(target_folder))?;
            let mut options = File::options();
            let lock =
                options.read(true).append(true).create(true).open(path.with_extension("lock"))?;
            lock::acquire(&lock, &path).map(|()| lock)
        };
        let lock = open().with_context(|| format!("cannot build in {}", path.display()))?;
        Ok(WorkFolder { path, lock })
    }

    /// Has Cargo build here and nowhere else.
    pub fn confine(&self, cargo: &mut Command) -> io::Result<()> {
        cargo.arg("--target-dir").arg(&self.path);
        // A build folder that the user has configured holds hard links to their artifacts.
        // This is not the target folder itself: given that in two spellings, Cargo waits for its
        // own lock. No profile or triple can have the name.
        cargo.env("CARGO_BUILD_BUILD_DIR", without_template(&self.path.join(".build"))?);
        // Cargo reads no input. With this it keeps the lock if this process is killed.
        cargo.stdin(self.lock.try_clone()?);
        Ok(())
    }
}

impl Drop for WorkFolder {
    fn drop(&mut self) {
        // Closing is not enough if a wrapper of Cargo has left a server running with that input.
        let _ = fs4::FileExt::unlock(&self.lock);
    }
}

/// Cargo takes braces in a build folder's path for a template, and has no way to escape them. A
/// relative path leaves out those above the project.
fn without_template(path: &Path) -> io::Result<PathBuf> {
    if !path.to_string_lossy().contains(['{', '}']) {
        return Ok(path.to_owned());
    }
    let here = std::env::current_dir()?;
    let relative = here.ancestors().enumerate().find_map(|(steps, above)| {
        Some(Path::new(&"../".repeat(steps)).join(path.strip_prefix(above).ok()?))
    });
    Ok(relative.unwrap_or_else(|| path.to_owned()))
}

/// All that the tool writes by default is under this.
pub fn tools_folder(target_folder: &Path) -> PathBuf {
    target_folder.join("cpuguard")
}

/// Cargo keeps a target folder out of backups only if it creates the folder itself.
fn create_target_folder(folder: &Path) -> io::Result<()> {
    if folder.exists() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    fs::write(folder.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")
}
