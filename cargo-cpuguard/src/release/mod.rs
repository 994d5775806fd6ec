//! Opens a file as the binaries in it: itself, the halves of a universal binary, or a wheel's members.

mod archive;
mod binaries;
mod input;
mod origin;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use archive::unpack;
pub use binaries::Binary;
pub use input::Input;
use input::{LARGEST_INPUT, map};

/// The same as [`open`], with the libraries that the file finds beside itself.
pub fn open_with_libraries(path: &Path) -> Result<Vec<Input>> {
    let mut inputs = open(path)?;
    origin::add_libraries(&mut inputs, path, open)?;
    Ok(inputs)
}

pub fn open(path: &Path) -> Result<Vec<Input>> {
    let name = path.display().to_string();
    // Opening a named pipe would wait for a writer.
    let metadata = std::fs::metadata(path).with_context(|| format!("cannot open {name}"))?;
    ensure!(metadata.is_file(), "{name} is not a regular file");
    ensure!(metadata.len() <= LARGEST_INPUT, "{name} is over the limit of 4 GiB");
    let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
    let bytes = map(&file).with_context(|| format!("cannot read {name}"))?;
    match bytes.starts_with(b"PK") {
        true => unpack(&name, &bytes)
            .with_context(|| format!("{name} is a damaged or oversized archive")),
        false => Ok(vec![Input { name, member: None, is_inner: false, bytes }]),
    }
}
