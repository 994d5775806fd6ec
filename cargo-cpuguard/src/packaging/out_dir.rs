//! Writes to the user's folder.

use std::fs;
use std::path::Path;

use anyhow::Result;

/// Each file is replaced whole, so one that is running, or is a link, comes to no harm.
pub fn install(staging: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(staging)? {
        let (entry, copy) = (entry?, tempfile::NamedTempFile::new_in(folder)?.into_temp_path());
        fs::copy(entry.path(), &copy)?;
        copy.persist(folder.join(entry.file_name()))?;
    }
    Ok(())
}
