//! Windows cannot replace a process, so this one runs the other and passes on its exit code.

use core::ptr::null_mut;

use super::failure::{Failure, LONGEST_CHAIN};
use crate::platform::os::{self, GetStdHandle, Handle, Process};

/// Each step of a chain is counted from here in a field that no flag gives a meaning.
const FIRST_STEP: u32 = 0x4350_4700;
const STARTF_USESTDHANDLES: u32 = 0x100;
const CREATE_SUSPENDED: u32 = 4;
const OPEN_EXISTING: u32 = 3;
const SHARE_ALL: u32 = 7;
const LONGEST_PATH: usize = 4096;

#[repr(C)]
struct StartupInfo {
    size: u32,
    texts: [usize; 3],
    window: [u32; 5],
    count_of_rows: u32,
    fill: u32,
    flags: u32,
    show: [u16; 2],
    runtime_data: usize,
    streams: [Handle; 3],
}

/// `JOBOBJECT_EXTENDED_LIMIT_INFORMATION`
#[derive(Default)]
#[repr(C)]
struct JobLimits {
    times: [u64; 2],
    flags: u32,
    working_set: [usize; 2],
    processes: u32,
    affinity: usize,
    classes: [u32; 2],
    counters: [u64; 6],
    memory: [usize; 4],
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetModuleFileNameW(module: usize, path: *mut u16, size: u32) -> u32;
    fn CreateFileW(
        path: *const u16,
        access: u32,
        share: u32,
        _: usize,
        how: u32,
        flags: u32,
        _: usize,
    ) -> Handle;
    fn GetFinalPathNameByHandleW(file: Handle, path: *mut u16, size: u32, flags: u32) -> u32;
    fn GetFileAttributesW(path: *const u16) -> u32;
    fn GetStartupInfoW(info: *mut StartupInfo);
    safe fn GetCommandLineW() -> *mut u16;
    fn CreateProcessW(
        path: *const u16,
        line: *mut u16,
        _: usize,
        _: usize,
        inherit: i32,
        flags: u32,
        _: usize,
        _: usize,
        info: &StartupInfo,
        made: &mut [Handle; 4],
    ) -> i32;
    fn CreateJobObjectW(_: usize, name: usize) -> Handle;
    fn SetInformationJobObject(job: Handle, class: u32, limits: &JobLimits, size: u32) -> i32;
    fn AssignProcessToJobObject(job: Handle, process: Handle) -> i32;
    fn SetConsoleCtrlHandler(handler: usize, add: i32) -> i32;
    fn ResumeThread(thread: Handle) -> u32;
    fn WaitForSingleObject(handle: Handle, milliseconds: u32) -> u32;
    fn GetExitCodeProcess(process: Handle, code: &mut u32) -> i32;
    fn CloseHandle(handle: Handle) -> i32;
}

/// The path of `name` beside the program's real file, ending in NUL.
fn beside<'a>(name: &[u8], path: &'a mut [u16; LONGEST_PATH]) -> Option<&'a [u16]> {
    // SAFETY: the sizes leave the buffer's last NUL alone, and a bad handle only makes a call fail.
    let length = unsafe {
        let given = GetModuleFileNameW(0, path.as_mut_ptr(), LONGEST_PATH as u32 - 1);
        let file = CreateFileW(path.as_ptr(), 0, SHARE_ALL, 0, OPEN_EXISTING, 0, 0);
        let real = GetFinalPathNameByHandleW(file, path.as_mut_ptr(), LONGEST_PATH as u32 - 1, 0);
        CloseHandle(file);
        if real == 0 { given } else { real }
    };
    let mut end =
        path.get(..length as usize)?.iter().rposition(|&unit| unit == u16::from(b'\\'))? + 1;
    let has_suffix =
        name.last_chunk().is_some_and(|last: &[u8; 4]| last.map(|byte| byte | 0x20) == *b".exe");
    end += os::widen(name, path.get_mut(end..)?);
    end += os::widen(if has_suffix { b"" } else { b".exe" }, path.get_mut(end..)?);
    // After `\\?\`, Windows takes `/` and `..` literally, and many programs mishandle such a path.
    let is_plain = end < 260 && path[5] == u16::from(b':');
    path.get(if is_plain { 4 } else { 0 }..)
}

pub fn replace(_process: &Process, name: &[u8]) -> Failure {
    const KILL_ON_JOB_CLOSE: u32 = 0x2000;
    const SILENT_BREAKAWAY_OK: u32 = 0x1000;
    const EXTENDED_LIMITS: u32 = 9;
    let mut buffer = [0; LONGEST_PATH];
    let Some(path) = beside(name, &mut buffer) else { return Failure::Lost };
    // SAFETY: the structures have Windows's layouts and may be all zeros, the strings are
    // terminated, and each handle comes from the call before.
    unsafe {
        let mut info: StartupInfo = core::mem::zeroed();
        GetStartupInfoW(&mut info);
        let steps = Some(info.count_of_rows.wrapping_sub(FIRST_STEP))
            .filter(|&steps| steps < 256)
            .unwrap_or(0);
        if steps as usize >= LONGEST_CHAIN {
            return Failure::Cycle;
        }
        info.count_of_rows = FIRST_STEP + steps + 1;
        info.flags |= STARTF_USESTDHANDLES;
        info.streams =
            [GetStdHandle(-10i32 as u32), GetStdHandle(-11i32 as u32), GetStdHandle(-12i32 as u32)];
        let mut made = [null_mut(); 4];
        if CreateProcessW(
            path.as_ptr(),
            GetCommandLineW(),
            0,
            0,
            1,
            CREATE_SUSPENDED,
            0,
            0,
            &info,
            &mut made,
        ) == 0
        {
            return if GetFileAttributesW(path.as_ptr()) == u32::MAX {
                Failure::Missing
            } else {
                Failure::Unrunnable
            };
        }
        // Whoever kills this process means to kill the fallback, though not what that has started.
        let job = CreateJobObjectW(0, 0);
        let limits =
            JobLimits { flags: KILL_ON_JOB_CLOSE | SILENT_BREAKAWAY_OK, ..JobLimits::default() };
        SetInformationJobObject(job, EXTENDED_LIMITS, &limits, size_of::<JobLimits>() as u32);
        AssignProcessToJobObject(job, made[0]);
        // Ctrl-C reaches every process of the console. The fallback decides what it means.
        SetConsoleCtrlHandler(0, 1);
        ResumeThread(made[1]);
        WaitForSingleObject(made[0], u32::MAX);
        let mut code = 1;
        GetExitCodeProcess(made[0], &mut code);
        os::exit(code)
    }
}
