//! Systems on which cpuguard does nothing.

use core::ffi::CStr;

pub struct Process;

impl Process {
    /// # Safety
    /// Always safe here.
    pub unsafe fn starting(_: usize, _: *const ()) -> Option<Process> {
        None
    }

    pub fn running() -> Process {
        Process
    }

    pub fn refreshed(&self) -> Process {
        Process
    }

    pub fn in_host(&self, _names: [&CStr; 2], action: &mut dyn FnMut(&Process)) {
        action(self);
    }

    pub fn may_have_variables(&self) -> bool {
        false
    }

    pub fn variable(&self, _name: &CStr, _buffer: &mut [u8]) -> usize {
        0
    }
}

pub fn is_privileged() -> bool {
    false
}

pub fn is_executable() -> bool {
    false
}

pub fn report(_text: &[u8]) {}

pub fn fail(_text: &[u8], _code: i32) -> ! {
    unreachable!("no guard is installed on this system")
}

pub fn is_in_this_file(_address: *const ()) -> bool {
    false
}

pub fn keep_loaded() -> bool {
    false
}

pub fn host_symbol(_name: &CStr) -> *const () {
    core::ptr::null()
}
