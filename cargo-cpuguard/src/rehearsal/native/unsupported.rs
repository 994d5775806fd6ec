//! Where there is no native engine.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::rehearsal::models::Model;
use crate::rehearsal::native::request::Answers;
use crate::rehearsal::outcome::{Conditions, Launch, Outcome};

const REASON: &str = "it needs x86-64 Linux";

pub fn obstacle() -> Option<String> {
    Some(REASON.to_owned())
}

pub fn run(_: &Launch, _: &Model, _: Answers, _: Conditions) -> Result<Outcome> {
    bail!(REASON)
}

pub fn enter(_: impl Iterator<Item = OsString>) -> ExitCode {
    ExitCode::FAILURE
}

pub fn die_of(_: i32) {}
