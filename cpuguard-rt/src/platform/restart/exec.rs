//! Replaces this process with a program beside its own file, on Unix.

use core::ffi::c_int;

use super::failure::{Failure, LONGEST_CHAIN};
use crate::platform::os::{self, Process, Strings};
use crate::text::{Text, split, starts};

/// The arguments and the environment must not change, so each step of a chain is counted in the
/// path that it is started by, where this means nothing.
const STEP: &[u8] = b"/.//";
const PATH_MAX: usize = 4096;

unsafe extern "C" {
    fn execve(path: *const u8, arguments: Strings, environment: Strings) -> c_int;
    fn access(path: *const u8, mode: c_int) -> c_int;
}

pub fn replace(process: &Process, name: &[u8]) -> Failure {
    let (mut started_as, mut real, mut path) = ([0; PATH_MAX], [0; PATH_MAX], [0; PATH_MAX]);
    os::started_as(&mut started_as);
    let length = started_as.iter().position(|&byte| byte == 0).unwrap_or(0);
    let steps = (0..length).filter(|&at| starts(split(&started_as, at).1, STEP)).count();
    if steps >= LONGEST_CHAIN {
        return Failure::Cycle;
    }
    let is_found = os::own_file(&started_as, &mut real);
    let folder = real.iter().rposition(|&byte| byte == b'/').filter(|_| is_found);
    let Some((folder, arguments)) = folder.zip(process.arguments()) else { return Failure::Lost };

    let mut text = Text::new(&mut path);
    text.bytes(split(&real, folder).0);
    for _ in 0..=steps {
        text.bytes(STEP);
    }
    if text.bytes(name).length() >= PATH_MAX {
        return Failure::Missing;
    }
    // SAFETY: the path ends in the buffer's zeros, and both lists are the process's own.
    unsafe {
        execve(path.as_ptr(), arguments, process.environment);
        if access(path.as_ptr(), 0) == 0 { Failure::Unrunnable } else { Failure::Missing }
    }
}
