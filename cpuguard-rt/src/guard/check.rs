//! A guard's verdict on the live machine, and its message.

use core::sync::atomic::Ordering::{Acquire, Release};

use super::state::{Guard, GuardCell, PASSED, REFUSED, UNCHECKED};
use crate::feature::Set;
use crate::platform::os::{self, Process};
use crate::platform::{ARCH, cpu};
use crate::query::variables;
use crate::requirement::record::Record;
use crate::text::Text;
use crate::verdict::{CAPACITY, Message, Tone, Verdict, judge};

/// Each file has its own copy of the core, and so its own list.
static LATEST: GuardCell = GuardCell::empty();

/// What all the guards of this file require.
pub fn required() -> Set {
    let guards = core::iter::successors(LATEST.get(), |guard| guard.previous.get());
    guards.map(|guard| guard.requirement.required).collect()
}

impl Guard {
    /// Counts a call of the hook, and lists the guard at the first.
    #[inline(always)]
    pub(super) fn count_call(&'static self) {
        let earlier = self.calls.load(Acquire);
        self.calls.store(earlier.saturating_add(1), Release);
        if earlier == 0 {
            self.previous.set(LATEST.get());
            LATEST.set(Some(self));
        }
    }

    /// The verdict, which is reached once.
    #[inline(always)]
    pub(super) fn passes(&self, process: &Process) -> bool {
        match self.state.load(Acquire) {
            UNCHECKED => self.check(process),
            state => state == PASSED,
        }
    }

    #[inline(always)]
    pub(super) fn check(&self, process: &Process) -> bool {
        if !cpu::passes(&self.masks) || process.may_have_variables() {
            return self.decide(process);
        }
        self.state.store(PASSED, Release);
        true
    }

    #[cold]
    #[inline(never)]
    fn decide(&self, process: &Process) -> bool {
        let missing = self.verdict(process).missing;
        let passes = missing.is_empty();
        self.missing.store(missing);
        self.state.store(if passes { PASSED } else { REFUSED }, Release);
        passes
    }

    #[inline(never)]
    fn verdict(&self, process: &Process) -> Verdict {
        judge(ARCH, &self.requirement, cpu::features(), &variables::overrides(process))
    }

    pub(super) fn record(&self) -> Record<'static> {
        Record(self.record)
    }

    #[inline(never)]
    pub(super) fn describe(&self, process: &Process, tone: Tone, text: &mut Text) {
        let mut verdict = self.verdict(process);
        // The variables may have changed since the verdict.
        verdict.missing = self.missing.load();
        cpu::identify(&mut verdict.machine);
        let (record, requirement) = (self.record(), &self.requirement);
        let can_override = !os::is_privileged();
        Message { arch: ARCH, record, requirement, verdict: &verdict, tone, can_override }
            .write(text);
    }

    /// Prints the message and then `more`. With an exit code, it is a refusal and ends the process.
    #[cold]
    #[inline(never)]
    pub(super) fn report(&self, process: &Process, exit_code: Option<u8>, more: &[u8]) {
        let mut buffer = [0; CAPACITY];
        let mut text = Text::new(&mut buffer);
        self.describe(process, exit_code.map_or(Tone::Warning, |_| Tone::Refusal), &mut text);
        let text = text.bytes(more).byte(b'\n').written();
        match exit_code {
            Some(code) => os::fail(text, code.into()),
            None => os::report(text),
        }
    }
}
