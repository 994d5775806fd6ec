//! Windows. The hook is a TLS callback, which runs under the loader's lock and before the
//! program's C runtime, so it calls only kernel32 until it has decided to exit.

use core::ffi::{CStr, c_char, c_void};
use core::ptr::{null, null_mut};

use super::function::as_function;
use crate::machine::Translator;
use crate::verdict::CAPACITY;

pub type Handle = *mut c_void;

const DLL_PROCESS_ATTACH: u32 = 1;
const STD_ERROR_HANDLE: u32 = -12i32 as u32;
const FILE_TYPE_UNKNOWN: u32 = 0;
const CP_UTF8: u32 = 65001;
const LOAD_LIBRARY_SEARCH_SYSTEM32: u32 = 0x800;
const IMAGE_SUBSYSTEM_WINDOWS_GUI: u16 = 2;
const IMAGE_FILE_MACHINE_ARM64: u16 = 0xaa64;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetEnvironmentVariableA(name: *const c_char, value: *mut u8, size: u32) -> u32;
    pub safe fn GetStdHandle(which: u32) -> Handle;
    safe fn GetCurrentProcess() -> Handle;
    fn GetFileType(file: Handle) -> u32;
    fn GetModuleHandleExA(flags: u32, name: usize, module: &mut Handle) -> i32;
    fn K32EnumProcessModules(
        process: Handle,
        modules: *mut Handle,
        size: u32,
        needed: &mut u32,
    ) -> i32;
    fn GetModuleHandleA(name: *const c_char) -> Handle;
    fn GetProcAddress(module: Handle, name: *const c_char) -> *const c_void;
    fn LoadLibraryExA(name: *const c_char, file: Handle, flags: u32) -> Handle;
    fn MultiByteToWideChar(
        page: u32,
        flags: u32,
        from: *const u8,
        length: i32,
        to: *mut u16,
        size: i32,
    ) -> i32;
    fn TerminateProcess(process: Handle, code: u32) -> i32;
    fn WriteConsoleW(
        console: Handle,
        text: *const u16,
        length: u32,
        done: &mut u32,
        _: usize,
    ) -> i32;
    fn WriteFile(file: Handle, bytes: *const u8, length: u32, done: &mut u32, _: usize) -> i32;
}

unsafe extern "C" {
    /// The start of this executable or DLL.
    pub static __ImageBase: u8;
}

pub struct Process;

impl Process {
    /// # Safety
    /// Always safe here: the second argument of a TLS callback is a number.
    pub unsafe fn starting(_module: usize, reason: *const ()) -> Option<Process> {
        (reason.addr() as u32 == DLL_PROCESS_ATTACH).then_some(Process)
    }

    pub fn running() -> Process {
        Process
    }

    pub fn refreshed(&self) -> Process {
        Process
    }

    /// Windows locks the environment while it is read, so a host can do no harm.
    pub fn in_host(&self, _names: [&CStr; 2], action: &mut dyn FnMut(&Process)) {
        action(self);
    }

    /// False if no variable that sways a verdict is set.
    pub fn may_have_variables(&self) -> bool {
        self.variable(c"CPUGUARD_IGNORE", &mut []) + self.variable(c"CPUGUARD_SIMULATE", &mut [])
            > 0
    }

    /// Copies a variable if it fits, and returns its length, or more if it does not.
    pub fn variable(&self, name: &CStr, buffer: &mut [u8]) -> usize {
        // SAFETY: the name is terminated and the size is the buffer's.
        unsafe {
            GetEnvironmentVariableA(name.as_ptr(), buffer.as_mut_ptr(), buffer.len() as u32)
                as usize
        }
    }
}

pub fn is_privileged() -> bool {
    false
}

pub fn is_executable() -> bool {
    // SAFETY: null asks for the program's own module.
    unsafe { GetModuleHandleA(null()) }.addr() == (&raw const __ImageBase).addr()
}

/// Whether `address` is in the executable or DLL that holds this code.
pub fn is_in_this_file(address: *const ()) -> bool {
    const BY_ADDRESS_WITHOUT_COUNTING: u32 = 4 | 2;
    let mut module = null_mut();
    // SAFETY: with these flags the address is only looked up.
    unsafe { GetModuleHandleExA(BY_ADDRESS_WITHOUT_COUNTING, address.addr(), &mut module) };
    module.addr() == (&raw const __ImageBase).addr()
}

/// Keeps this DLL loaded whoever frees it.
pub fn keep_loaded() -> bool {
    const BY_ADDRESS_AND_PIN: u32 = 4 | 1;
    // SAFETY: with these flags the address is only looked up.
    unsafe {
        GetModuleHandleExA(BY_ADDRESS_AND_PIN, (&raw const __ImageBase).addr(), &mut null_mut())
            != 0
    }
}

/// The address of an export of the program or of any DLL that it has loaded, or null.
pub fn host_symbol(name: &CStr) -> *const () {
    let mut modules = [null_mut(); 1024];
    // SAFETY: the size is the array's, the handles are the system's and the name is terminated.
    unsafe {
        K32EnumProcessModules(
            GetCurrentProcess(),
            modules.as_mut_ptr(),
            size_of_val(&modules) as u32,
            &mut 0,
        );
        let loaded = modules.iter().take_while(|module| !module.is_null());
        loaded
            .map(|&module| GetProcAddress(module, name.as_ptr()))
            .find(|address| !address.is_null())
            .map_or(null(), |address| address.cast())
    }
}

/// Converts to UTF-16 with a NUL after it, and returns the length.
pub fn widen(text: &[u8], wide: &mut [u16]) -> usize {
    let room = wide.len().saturating_sub(1) as i32;
    // SAFETY: each length is within its slice.
    let length = unsafe {
        MultiByteToWideChar(CP_UTF8, 0, text.as_ptr(), text.len() as i32, wide.as_mut_ptr(), room)
    } as usize;
    if let Some(end) = wide.get_mut(length) {
        *end = 0;
    }
    length
}

pub fn report(text: &[u8]) {
    let (error, mut wide, mut done) = (GetStdHandle(STD_ERROR_HANDLE), [0; CAPACITY + 1], 0);
    let length = widen(text, &mut wide) as u32;
    // SAFETY: each length is within its buffer, and a bad handle only makes the calls fail.
    unsafe {
        if WriteConsoleW(error, wide.as_ptr(), length, &mut done, 0) == 0 {
            WriteFile(error, text.as_ptr(), text.len() as u32, &mut done, 0);
        }
    }
}

pub fn fail(text: &[u8], code: i32) -> ! {
    report(text);
    // SAFETY: a bad handle gives the unknown type.
    if is_gui() && unsafe { GetFileType(GetStdHandle(STD_ERROR_HANDLE)) } == FILE_TYPE_UNKNOWN {
        show_message_box(text);
    }
    exit(code as u32)
}

/// `ExitProcess` would run the program's other TLS callbacks.
pub fn exit(code: u32) -> ! {
    loop {
        // SAFETY: the handle is this process's own.
        unsafe { TerminateProcess(GetCurrentProcess(), code) };
    }
}

fn is_gui() -> bool {
    const E_LFANEW: usize = 0x3c;
    const SUBSYSTEM: usize = 4 + 20 + 68;
    // SAFETY: the loader has mapped and checked the program's headers, which hold both fields.
    unsafe {
        let image = GetModuleHandleA(null()).cast::<u8>();
        let headers = image.add(image.add(E_LFANEW).cast::<u32>().read() as usize);
        headers.add(SUBSYSTEM).cast::<u16>().read_unaligned() == IMAGE_SUBSYSTEM_WINDOWS_GUI
    }
}

/// Finds a function that the program must not import, in a DLL of the system's.
///
/// # Safety
/// `F` is the type of a pointer to that function.
unsafe fn function<F>(library: &CStr, name: &CStr) -> Option<F> {
    // SAFETY: both names are terminated, and the caller vouches for the type.
    unsafe {
        let module = LoadLibraryExA(library.as_ptr(), null_mut(), LOAD_LIBRARY_SEARCH_SYSTEM32);
        let address = if module.is_null() { null() } else { GetProcAddress(module, name.as_ptr()) };
        as_function(address.cast())
    }
}

/// Does nothing in a service or a remote shell, where nobody could dismiss it.
fn show_message_box(text: &[u8]) -> Option<()> {
    const UOI_FLAGS: i32 = 1;
    const WSF_VISIBLE: u32 = 1;
    const MB_ICONERROR: u32 = 0x10;
    const MB_SETFOREGROUND: u32 = 0x1_0000;
    type Station = unsafe extern "system" fn() -> Handle;
    type Information = unsafe extern "system" fn(Handle, i32, *mut [u32; 3], u32, usize) -> i32;
    type MessageBox = unsafe extern "system" fn(usize, *const u16, *const u16, u32) -> i32;
    let (mut wide, mut flags) = ([0; CAPACITY + 1], [0; 3]);
    widen(text, &mut wide);
    // SAFETY: the types are those of `winuser.h`, `flags` has the layout of `USEROBJECTFLAGS`,
    // and the text is terminated.
    unsafe {
        let station = function::<Station>(c"user32.dll", c"GetProcessWindowStation")?;
        let information = function::<Information>(c"user32.dll", c"GetUserObjectInformationW")?;
        let message_box = function::<MessageBox>(c"user32.dll", c"MessageBoxW")?;
        if information(station(), UOI_FLAGS, &mut flags, 12, 0) != 0 && flags[2] & WSF_VISIBLE != 0
        {
            message_box(0, wide.as_ptr(), null(), MB_ICONERROR | MB_SETFOREGROUND);
        }
    }
    Some(())
}

pub fn xcr0(reported: u32) -> u32 {
    reported
}

pub fn translator() -> Option<Translator> {
    type Machines = unsafe extern "system" fn(Handle, &mut u16, &mut u16) -> i32;
    let (mut process, mut native) = (0, 0);
    // SAFETY: the type is that of `wow64apiset.h`.
    unsafe {
        function::<Machines>(c"kernel32.dll", c"IsWow64Process2")?(
            GetCurrentProcess(),
            &mut process,
            &mut native,
        );
    }
    (native == IMAGE_FILE_MACHINE_ARM64).then_some(Translator::Other)
}
