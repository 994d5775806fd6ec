//! Systems on which cpuguard does nothing.

pub struct Process;

impl Process {
    /// # Safety
    /// Always safe here.
    pub unsafe fn starting(_: *const (), _: *const ()) -> Option<Process> {
        None
    }

    pub fn running() -> Process {
        Process
    }

    pub fn may_have_variables(&self) -> bool {
        false
    }

    pub fn variable(&self, _name: &core::ffi::CStr, _buffer: &mut [u8]) -> usize {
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

pub fn host_symbol(_name: &core::ffi::CStr) -> *const () {
    core::ptr::null()
}
