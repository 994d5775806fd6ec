//! Opens a file as the binaries in it: itself, the halves of a universal binary, or a wheel's members.

mod archive;
mod binaries;
mod input;
mod origin;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub use archive::extract;
use archive::unpack;
pub use binaries::Binary;
pub use input::Input;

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
    let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
    let input = Input::of_file(name.clone(), &file)?;
    match input.bytes.starts_with(b"PK") {
        true => unpack(&name, &input.bytes)
            .with_context(|| format!("{name} is a damaged or oversized archive")),
        false => Ok(vec![input]),
    }
}
