//! For systems where a program cannot find its own file.

use crate::fallback::Failure;

pub fn replace(_process: &super::os::Process, _name: &[u8]) -> Failure {
    Failure::Lost
}
