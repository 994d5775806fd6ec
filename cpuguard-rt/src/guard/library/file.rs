//! How the guards of one library act together while it is loaded.
//!
//! The hook calls each guard three times, and all finish one pass before the next begins. So their
//! order in the source or in the link never matters:
//!
//! 1. Each reaches its verdict. One that lacks what the whole build needs marks the file as unfit.
//! 2. Each that is refused closes its own entry point. In an unfit file, every guard does.
//! 3. An unfit file's constructors and destructors are skipped.
//!
//! On a suitable CPU, passes 2 and 3 do nothing.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::guard::state::{Guard, GuardCell, REFUSED};
use crate::platform::loader;
use crate::platform::os::{self, Process};
use crate::query::variables;
use crate::text::Text;
use crate::verdict::{CAPACITY, Tone};

/// The first guard that lacks what the whole build needs.
static UNFIT: GuardCell = GuardCell::empty();
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

/// Closes a guard's entry point, or with `true` all of that kind in the file. It returns false if
/// the host can still reach any of the library's code.
pub type Close = unsafe fn(&'static Guard, bool) -> bool;

/// Whether this file is a shared library of which cpuguard's build is the whole. Any other file
/// holds someone else's constructors and entry points, which must be left alone.
pub fn is_own_library() -> bool {
    loader::was_linked_by_rustc() && !os::is_executable()
}

/// The guard on whose account nothing in this file may run.
fn condemned_by() -> Option<&'static Guard> {
    UNFIT.get().filter(|_| is_own_library())
}

/// # Safety
/// Only the hook calls it.
pub unsafe fn load(guard: &'static Guard, process: &Process, close: Close) {
    let refreshed = process.refreshed();
    let process = if guard.in_executable.load(Relaxed) { process } else { &refreshed };
    let warn = |guard: &Guard| {
        process.in_host(variables::OVERRIDES, &mut |process| guard.report(process, None, &[]));
    };
    match guard.calls.load(Acquire) {
        1 => {
            process.in_host(variables::OVERRIDES, &mut |process| _ = guard.passes(process));
            if !guard.requirement.own.contains(guard.missing.load()) && UNFIT.get().is_none() {
                UNFIT.set(Some(guard));
            }
        }
        2 => {
            let Some(cause) = obstacle(guard) else { return };
            guard.state.store(REFUSED, Release);
            // SAFETY: the library is being loaded.
            if !unsafe { close(guard, condemned_by().is_some()) } {
                HAS_WARNED.store(true, Relaxed);
                warn(cause);
            }
        }
        3 if UNFIT.get().is_some_and(|unfit| core::ptr::eq(unfit, guard)) => {
            // SAFETY: the library is being loaded, and the pass before has closed its entry points.
            let is_safe = is_own_library() && unsafe { loader::skip_constructors() };
            if !is_safe && !HAS_WARNED.load(Relaxed) {
                warn(guard);
            }
        }
        _ => {}
    }
}

/// The guard whose refusal keeps this one's entry point from running, if any.
pub fn obstacle(guard: &Guard) -> Option<&Guard> {
    guard.passes(&Process::running());
    if guard.missing.load().is_empty() { condemned_by() } else { Some(guard) }
}

/// Copies what fits of the refusal into a buffer of zeros, as `snprintf` does, and returns its
/// whole length.
pub fn copy_refusal(guard: &Guard, buffer: &mut [u8]) -> usize {
    let room = buffer.len().saturating_sub(1);
    let mut text = Text::new(&mut buffer[..room]);
    if let Some(cause) = obstacle(guard) {
        Process::running().in_host(variables::OVERRIDES, &mut |process| {
            cause.describe(process, Tone::Refusal, &mut text);
        });
    }
    text.length()
}

/// The refusal as a C string.
pub fn refusal(guard: &Guard) -> [u8; CAPACITY] {
    let mut buffer = [0; CAPACITY];
    copy_refusal(guard, &mut buffer);
    buffer
}
