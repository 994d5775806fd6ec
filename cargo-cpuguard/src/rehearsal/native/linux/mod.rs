//! The native engine, through ptrace.
//!
//! [`start`] makes the command stop at each `exec` and each mapping of code. There [`tracer`] has
//! its [`space`] put a breakpoint on each site of that [`code`], and at a probe it gives the answers
//! of [`cpu`]. Meanwhile this thread keeps the time, and passes on [`signals`].

mod build_tools;
mod code;
mod cpu;
mod maps;
mod signals;
mod space;
mod stack;
mod start;
mod task;
mod tracer;

use std::process::Command;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::Result;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::rehearsal::models::Model;
use crate::rehearsal::native::request::Answers;
use crate::rehearsal::outcome::{Conditions, Ending, Launch, Outcome, Streams, Unseen, tail};
use signals::Signals;
pub use signals::die_of;
pub use start::enter;
use task::Tasks;
use tracer::{News, Tracer};

/// How long the command's other processes may go on after it has ended.
const GRACE: Duration = Duration::from_secs(3);
const TICK: Duration = Duration::from_millis(20);

pub fn obstacle() -> Option<String> {
    match start::entering().and_then(|mut command| start::seize(&mut command)) {
        Ok(task) => {
            task.kill_and_reap();
            None
        }
        Err(error) => Some(format!("{error:#}")),
    }
}

pub fn run(
    launch: &Launch,
    model: &Model,
    answers: Answers,
    conditions: Conditions,
) -> Result<Outcome> {
    let mut command = start::entering()?;
    launch.prepare(command.arg(&launch.program), conditions.streams);
    let errors = (conditions.streams == Streams::Quiet).then(tempfile::tempfile).transpose()?;
    if let Some(errors) = &errors {
        command.stderr(errors.try_clone()?);
    }
    let cpuinfo = watch_cpuinfo();
    let mut outcome = trace(command, model, answers, conditions.timeout)?;
    let was_read = cpuinfo.is_some_and(|watch| watch.read_events().is_ok());
    outcome.unseen.extend(was_read.then_some(Unseen::Cpuinfo));
    outcome.errors = errors.as_ref().map(tail).transpose()?.unwrap_or_default();
    Ok(outcome)
}

/// A stop at each `open` would slow every command. This costs nothing, but does not say who read it.
fn watch_cpuinfo() -> Option<Inotify> {
    let watch = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
    watch.add_watch("/proc/cpuinfo", AddWatchFlags::IN_OPEN).ok()?;
    Some(watch)
}

fn trace(
    mut command: Command,
    model: &Model,
    answers: Answers,
    timeout: Duration,
) -> Result<Outcome> {
    let (tasks, signals, (sender, news)) = (&Tasks::default(), &Signals::catch()?, channel());
    std::thread::scope(|scope| {
        // The thread that seizes a task is its tracer, and the kernel kills all when that ends.
        let tracer = scope.spawn(move || {
            let first = start::seize(&mut command)?;
            signals.pass_to(Some(first));
            Tracer::new(first, tasks, model, answers, sender).run()
        });
        let has_timed_out = supervise(tasks, signals, news, timeout);
        let mut outcome = tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        outcome.ending = if has_timed_out { Ending::TimedOut } else { outcome.ending };
        outcome.interruption =
            signals.interruption().filter(|_| outcome.ending != Ending::Exited(0));
        Ok(outcome)
    })
}

/// Waits for the tracer to finish. Returns whether the command ran out of time.
fn supervise(tasks: &Tasks, signals: &Signals, news: Receiver<News>, mut left: Duration) -> bool {
    let (mut stopped_by, mut has_ended, mut has_timed_out) = (None, false, false);
    loop {
        match news.recv_timeout(TICK) {
            Ok(News::Suspended(signal)) => stopped_by = signal,
            Ok(News::HasEnded) => {
                signals.pass_to(None);
                (left, has_ended, stopped_by) = (GRACE, true, None);
            }
            // By ticks, so that time in which the job is suspended does not count.
            Err(RecvTimeoutError::Timeout) => left = left.saturating_sub(TICK),
            Err(RecvTimeoutError::Disconnected) => return has_timed_out,
        }
        stopped_by = stopped_by.filter(|&signal| !signals.suspend_along(signal));
        if left.is_zero() {
            has_timed_out |= !has_ended;
            tasks.kill_all();
        }
    }
}
