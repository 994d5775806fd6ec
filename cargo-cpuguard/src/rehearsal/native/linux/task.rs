//! A traced thread, and the reasons for which it stops.
//!
//! nix has no real-time signals, which glibc's threads use. So waiting and resuming call libc.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Stops come in bursts, and waking a thread that sleeps takes longer than most gaps in them.
const PATIENCE: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task(pub Pid);

pub enum Event {
    Exited(i32),
    Killed(i32),
    /// It is about to get this signal.
    Signal(i32),
    /// This signal has stopped its whole process.
    Suspended(i32),
    /// It is new, or no longer suspended.
    Ready,
    Forked,
    /// It has made a thread, most likely.
    Cloned,
    Executed,
    /// At a system call that the filter picked.
    Calls,
    Returned,
}

#[derive(Clone, Copy)]
pub enum Resume {
    /// With this signal, or with 0 for none.
    Run(i32),
    UntilReturn,
    WhenContinued,
}

/// Those that have stopped and not yet ended, for another thread to kill. Only the number of such a
/// task is sure not to be another process's by now.
#[derive(Default)]
pub struct Tasks(Mutex<(HashSet<Task>, bool)>);

/// `which` is a task's number, or -1 for any of this thread's. Gives nothing with `WNOHANG` only.
#[allow(unsafe_code)]
fn wait(which: i32, flags: i32) -> nix::Result<Option<(Task, Event)>> {
    let (mut status, flags) = (0, flags | libc::__WALL | libc::__WNOTHREAD);
    // SAFETY: it writes one integer, to `status`.
    let pid = Errno::result(unsafe { libc::waitpid(which, &mut status, flags) })?;
    let event = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if libc::WIFEXITED(status) => Event::Exited(libc::WEXITSTATUS(status)),
        _ if libc::WIFSIGNALED(status) => Event::Killed(libc::WTERMSIG(status)),
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Event::Returned,
        (0, signal) => Event::Signal(signal),
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Event::Ready,
        (libc::PTRACE_EVENT_STOP, signal) => Event::Suspended(signal),
        (libc::PTRACE_EVENT_EXEC, _) => Event::Executed,
        (libc::PTRACE_EVENT_SECCOMP, _) => Event::Calls,
        (libc::PTRACE_EVENT_CLONE, _) => Event::Cloned,
        _ => Event::Forked,
    };
    Ok((pid != 0).then_some((Task(Pid::from_raw(pid)), event)))
}

/// Gives nothing once no task is left.
pub fn next_event() -> nix::Result<Option<(Task, Event)>> {
    let start = Instant::now();
    loop {
        match wait(-1, if start.elapsed() < PATIENCE { libc::WNOHANG } else { 0 }) {
            Ok(None) | Err(Errno::EINTR) => std::thread::yield_now(),
            Err(Errno::ECHILD) => return Ok(None),
            other => return other,
        }
    }
}

impl Task {
    /// It fails only if the task has been killed, which is then the next event.
    #[allow(unsafe_code)]
    pub fn resume(self, how: Resume) {
        let (request, signal) = match how {
            Resume::Run(signal) => (libc::PTRACE_CONT, signal),
            Resume::UntilReturn => (libc::PTRACE_SYSCALL, 0),
            Resume::WhenContinued => (libc::PTRACE_LISTEN, 0),
        };
        // SAFETY: these requests take no pointer.
        unsafe { libc::ptrace(request, self.0.as_raw(), 0_usize, signal as usize) };
    }

    pub fn kill_and_reap(self) {
        let _ = kill(self.0, Signal::SIGKILL);
        let has_ended = |it| matches!(it, Some((_, Event::Exited(_) | Event::Killed(_))));
        while wait(self.0.as_raw(), 0).map_or_else(|it| it == Errno::EINTR, |it| !has_ended(it)) {}
    }

    /// One of its files under `/proc`.
    pub fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    /// Only its name is known of a program that may be run and not read.
    pub fn program(self) -> PathBuf {
        let name = || std::fs::read_to_string(self.path("comm")).unwrap_or_default();
        self.path("exe").read_link().unwrap_or_else(|_| name().trim_end().into())
    }

    pub fn memory(self) -> io::Result<File> {
        File::options().read(true).write(true).open(self.path("mem"))
    }

    /// The first thread of its process, and of that process's parent.
    pub fn relatives(self) -> Option<[Task; 2]> {
        let status = std::fs::read(self.path("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |key| {
            let number = status.lines().find_map(|line| line.strip_prefix(key))?;
            Some(Task(Pid::from_raw(number.trim().parse().ok()?)))
        };
        Some([field("Tgid:")?, field("PPid:")?])
    }
}

impl Tasks {
    fn with<T>(&self, action: impl FnOnce(&mut HashSet<Task>, &mut bool) -> T) -> T {
        let (tasks, is_over) = &mut *self.0.lock().unwrap_or_else(|it| it.into_inner());
        action(tasks, is_over)
    }

    pub fn add(&self, task: Task) {
        self.with(|tasks, is_over| {
            tasks.insert(task);
            let _ = is_over.then(|| kill(task.0, Signal::SIGKILL));
        })
    }

    /// Returns whether it died of [`Tasks::kill_all`].
    pub fn remove(&self, task: Task) -> bool {
        self.with(|tasks, is_over| tasks.remove(&task) && *is_over)
    }

    /// Also those that are added later.
    pub fn kill_all(&self) {
        self.with(|tasks, is_over| {
            *is_over = true;
            tasks.iter().for_each(|task| _ = kill(task.0, Signal::SIGKILL));
        })
    }
}
