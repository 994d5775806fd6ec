//! Follows a program's fallbacks through the files beside it.

use std::path::Path;

use cpuguard_rt::Machine;
use cpuguard_rt::platform::restart::LONGEST_CHAIN;

use super::records;
use crate::base::machine::verdict;
use crate::release;

/// The name of the first program in a file's chain of fallbacks that has all that it needs.
pub fn first_that_runs(file: &Path, machine: Machine) -> Option<String> {
    let mut file = file.canonicalize().ok()?;
    for _ in 0..=LONGEST_CHAIN {
        let inputs = release::open(&file).ok()?;
        let binaries = inputs.first()?.binaries().ok()?;
        let records = records::read(binaries.first()?).ok()?;
        let Some(refusing) = records
            .iter()
            .find(|record| !verdict(record.arch(), record.required(), machine).surely_runs())
        else {
            return Some(file.file_name()?.to_string_lossy().into_owned());
        };
        let name = Some(refusing.get("fallback")).filter(|name| !name.is_empty())?;
        file = [name.clone(), name + ".exe"]
            .iter()
            .map(|name| file.with_file_name("").join(name))
            .find(|path| path.is_file())?
            .canonicalize()
            .ok()?;
    }
    None
}
