//! Starts a command so that it is traced from its first instruction.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::libc::{self, sock_filter};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill, raise};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::task::Task;
use crate::rehearsal::native::request::ENTER;

/// This program, about to become another. That and its arguments are still to be added.
pub fn entering() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(ENTER);
    Ok(command)
}

/// Starts a command from [`entering`], with the calling thread as its tracer.
pub fn seize(command: &mut Command) -> Result<Task> {
    let pid = Pid::from_raw(command.spawn()?.id() as i32);
    if !matches!(waitpid(pid, Some(WaitPidFlag::WUNTRACED))?, WaitStatus::Stopped(..)) {
        bail!("seccomp filters are denied here");
    }
    let options = Options::PTRACE_O_EXITKILL
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACESECCOMP
        | Options::PTRACE_O_TRACESYSGOOD
        | Options::PTRACE_O_TRACEVFORK;
    let seized = ptrace::seize(pid, options).and_then(|()| kill(pid, Signal::SIGCONT));
    seized
        .inspect_err(|_| Task(pid).kill_and_reap())
        .context("ptrace is denied here, or this process is itself traced")?;
    Ok(Task(pid))
}

/// Waits to be seized, and becomes the command in `words`.
pub fn enter(mut words: impl Iterator<Item = OsString>) -> ExitCode {
    let is_ready = install_filter().and_then(|()| raise(Signal::SIGSTOP)).is_ok();
    if let Some(program) = words.next().filter(|_| is_ready) {
        let error = Command::new(&program).args(words).exec();
        eprintln!("cannot run {}: {error}", program.display());
    }
    ExitCode::from(127)
}

/// Stops for the tracer at each system call that makes memory executable, and at `ptrace`.
#[allow(unsafe_code)]
fn install_filter() -> nix::Result<()> {
    const X86_64: u32 = 0xc000_003e;
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    // The offsets are those of `seccomp_data`. A jump gives the steps to skip if true, and if false.
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let equals = |number, yes, no| step(libc::BPF_JMP | libc::BPF_JEQ, number, yes, no);
    let mut steps = [
        load(4),
        equals(X86_64, 0, 8),
        load(0),
        equals(libc::SYS_ptrace as u32, 5, 0),
        equals(libc::SYS_mmap as u32, 2, 0),
        equals(libc::SYS_mprotect as u32, 1, 0),
        equals(libc::SYS_pkey_mprotect as u32, 0, 3),
        load(32),
        step(libc::BPF_JMP | libc::BPF_JSET, libc::PROT_EXEC as u32, 0, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_TRACE, 0, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs()?;
    // Without the flag, older kernels slow a filtered process with a defence against Spectre.
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
    // SAFETY: `filter` and `steps` outlive the call, which only reads them.
    Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &filter) }).map(drop)
}
