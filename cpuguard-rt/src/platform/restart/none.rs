//! For systems where a program cannot find its own file.

use super::failure::Failure;
use crate::platform::os::Process;

pub fn replace(_process: &Process, _name: &[u8]) -> Failure {
    Failure::Lost
}
