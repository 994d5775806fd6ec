//! Systems that cannot swap two folders in one step.

use std::path::Path;

use anyhow::{Result, bail};

use super::plan::Plan;

pub fn apply(_: &Plan, _: &Path) -> Result<()> {
    bail!("this system cannot exchange folders")
}

pub fn clean_up(_: &Path) {}
