//! Makes the tool stand in for the command: it passes signals on, and is suspended along with it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use nix::libc::{self, c_int, c_void, siginfo_t};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, kill, raise, sigaction};
use nix::unistd::Pid;

use super::task::Task;

const CAUGHT: [Signal; 11] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGTTIN,
    SIGTTOU,
];

/// The command's first process, or 0.
static COMMAND: AtomicI32 = AtomicI32::new(0);
static INTERRUPTION: AtomicI32 = AtomicI32::new(0);
static IS_ASKED_TO_SUSPEND: AtomicBool = AtomicBool::new(false);

/// Holds the earlier actions, and puts them back when it is dropped.
pub struct Signals(Vec<(Signal, SigAction)>);

fn send(signal: Signal) {
    if let pid @ 1.. = COMMAND.load(SeqCst) {
        let _ = kill(Pid::from_raw(pid), signal);
    }
}

#[allow(unsafe_code)]
extern "C" fn handle(number: c_int, information: *mut siginfo_t, _: *mut c_void) {
    let (Ok(signal), errno) = (Signal::try_from(number), nix::errno::Errno::last_raw()) else {
        return;
    };
    match signal {
        SIGTSTP | SIGTTIN | SIGTTOU => IS_ASKED_TO_SUSPEND.store(true, SeqCst),
        SIGALRM | SIGUSR1 | SIGUSR2 | SIGWINCH => {}
        _ => INTERRUPTION.store(number, SeqCst),
    }
    // SAFETY: with `SA_SIGINFO` the kernel passes a valid pointer.
    let is_from_terminal = unsafe { (*information).si_code } == libc::SI_KERNEL;
    // The terminal signals the whole job, but hangs up on the session's leader alone.
    if !is_from_terminal || signal == SIGHUP {
        send(signal);
    }
    nix::errno::Errno::set_raw(errno);
}

#[allow(unsafe_code)]
fn set(signal: Signal, action: &SigAction) -> nix::Result<SigAction> {
    // SAFETY: the action is an earlier one or `handle`, which only uses atomics and calls `kill`.
    unsafe { sigaction(signal, action) }
}

impl Signals {
    pub fn catch() -> nix::Result<Signals> {
        let action =
            SigAction::new(SigHandler::SigAction(handle), SaFlags::SA_RESTART, SigSet::empty());
        let mut signals = Signals(Vec::new());
        for signal in CAUGHT {
            let earlier = set(signal, &action)?;
            signals.0.push((signal, earlier));
            // The command inherits what is ignored, as under `nohup`.
            if matches!(earlier.handler(), SigHandler::SigIgn) {
                set(signal, &earlier)?;
            }
        }
        Ok(signals)
    }

    pub fn pass_to(&self, command: Option<Task>) {
        COMMAND.store(command.map_or(0, |task| task.0.as_raw()), SeqCst);
        // One may have come before there was a command.
        let _ = Signal::try_from(INTERRUPTION.load(SeqCst)).map(send);
    }

    pub fn interruption(&self) -> Option<i32> {
        Some(INTERRUPTION.load(SeqCst)).filter(|&signal| signal != 0)
    }

    /// A shell waits for this process to be suspended when the command is, by `signal`. But whoever
    /// sends `SIGSTOP` to the command alone will continue it alone. Returns whether it was suspended.
    pub fn suspend_along(&self, signal: i32) -> bool {
        let is_of_job = IS_ASKED_TO_SUSPEND.swap(false, SeqCst) || signal != libc::SIGSTOP;
        if is_of_job {
            let _ = raise(SIGSTOP);
            send(SIGCONT);
        }
        is_of_job
    }
}

/// A shell ends its loop only if the command died of the interrupt.
pub fn die_of(signal: i32) {
    let _ = (signal == libc::SIGINT).then(|| raise(SIGINT));
}

impl Drop for Signals {
    fn drop(&mut self) {
        COMMAND.store(0, SeqCst);
        INTERRUPTION.store(0, SeqCst);
        self.0.iter().for_each(|(signal, earlier)| _ = set(*signal, earlier));
    }
}
