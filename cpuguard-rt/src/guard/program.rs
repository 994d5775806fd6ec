//! What a program's guard does at start-up.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use super::state::{EXIT_CODE, Guard, UNCHECKED};
use crate::feature::FeatureList;
use crate::platform::ARCH;
use crate::platform::os::{self, Process};
use crate::query::{self, variables};
use crate::text::Text;
use crate::verdict::Hint;

/// It may be called more than once.
#[inline(always)]
pub fn start(guard: &'static Guard, process: &Process) {
    if guard.state.load(Acquire) != UNCHECKED {
        return;
    }
    let passes = guard.check(process);
    match if passes { guard.on_pass } else { guard.on_refusal } {
        // SAFETY: an action asks only to be called from the hook.
        Some(action) => unsafe { action(guard, process) },
        None if passes => {}
        None => refuse(guard, process, &[]),
    }
}

/// For a guard outside a binary crate, which may have ended up in a shared library.
pub fn start_anywhere(guard: &'static Guard, process: &Process) {
    let (process, mut start) = (process.refreshed(), |process: &Process| start(guard, process));
    if os::is_executable() {
        guard.in_executable.store(true, Relaxed);
        start(&process);
    } else {
        process.in_host(variables::OVERRIDES, &mut start);
    }
}

pub fn is_in_executable(guard: &Guard) -> bool {
    guard.in_executable.load(Relaxed)
}

/// Exits if it may, and else warns: a library has no right to end someone else's process.
#[inline(always)]
pub fn refuse(guard: &Guard, process: &Process, more: &[u8]) {
    let may_exit = !guard.warns && is_in_executable(guard);
    guard.report(process, may_exit.then_some(EXIT_CODE as u8), more);
}

/// Prints the hint about unused features, once in a process.
pub fn hint_unused(guard: &Guard, process: &Process) {
    static PRINTED: AtomicBool = AtomicBool::new(false);
    let (record, requirement) = (guard.record(), &guard.requirement);
    let dispatched =
        FeatureList::parse(ARCH.table(), record.get("dispatched")).unwrap_or_default().named;
    let compiled = (requirement.enabled - requirement.own) | requirement.given;
    let hint = Hint::new(ARCH, query::machine(process).usable(ARCH), compiled, dispatched);
    if let Some(hint) = hint.filter(|_| !PRINTED.load(Relaxed)) {
        PRINTED.store(true, Relaxed);
        let mut buffer = [0; 1024];
        let mut text = Text::new(&mut buffer);
        hint.write(ARCH, text.bytes(record.get("program")).str(": "));
        os::report(text.byte(b'\n').written());
    }
}
