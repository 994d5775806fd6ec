//! A guard: the data that a macro leaves in a program, and what is done with it at start-up.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8};

use crate::hint::Hint;
use crate::message::{CAPACITY, Message, Tone};
use crate::platform::{ARCH, cpu, os};
use crate::record::Record;
use crate::set::SharedSet;
use crate::{Needs, Set, Spec, Text, Verdict, judge, query, variables};

/// `EX_CONFIG` of `sysexits.h`.
pub const EXIT_CODE: i32 = 78;

/// The values of a guard's first byte.
pub const UNCHECKED: u8 = 0;
pub const PASSED: u8 = 1;
pub const REFUSED: u8 = 2;

/// An entry of the core that the hook calls. A program links only those that its guards name.
pub type Action = unsafe extern "C" fn(&'static Guard, &os::Process);

/// Only plain loads and stores touch the atomics: on AArch64 anything more may need LSE, or
/// helpers that start-up code has yet to initialise. Racing threads store the same values.
#[repr(C)]
pub struct Guard {
    state: AtomicU8,
    warns: bool,
    /// Whether the compiler knew that it was building an executable.
    in_executable: bool,
    masks: cpu::Masks,
    on_pass: Option<Action>,
    on_refusal: Option<Action>,
    record: &'static [u8],
    needs: Needs,
    missing: SharedSet,
}

impl Guard {
    /// The start-up hook. It may be called more than once.
    #[inline(always)]
    pub fn start(&'static self, process: &os::Process) {
        if self.state.load(Acquire) != UNCHECKED {
            return;
        }
        let passes = self.check(process);
        match if passes { self.on_pass } else { self.on_refusal } {
            // SAFETY: an action asks only to be called from the hook.
            Some(action) => unsafe { action(self, process) },
            None if passes => {}
            None => self.report(process, self.tone(), &[]),
        }
    }

    /// The verdict, which is reached once.
    #[inline(always)]
    pub fn passes(&self, process: &os::Process) -> bool {
        match self.state.load(Acquire) {
            UNCHECKED => self.check(process),
            state => state == PASSED,
        }
    }

    #[inline(always)]
    fn check(&self, process: &os::Process) -> bool {
        if !cpu::passes(&self.masks) || process.may_have_variables() {
            return self.decide(process);
        }
        self.state.store(PASSED, Release);
        true
    }

    #[cold]
    #[inline(never)]
    fn decide(&self, process: &os::Process) -> bool {
        let missing = self.verdict(process).missing;
        let passes = missing.is_empty();
        self.missing.store(missing);
        self.state.store(if passes { PASSED } else { REFUSED }, Release);
        passes
    }

    #[inline(never)]
    fn verdict(&self, process: &os::Process) -> Verdict {
        judge(ARCH, &self.needs, cpu::features(), &variables::overrides(process))
    }

    pub fn missing(&self) -> Set {
        self.missing.load()
    }

    #[inline(never)]
    pub fn describe(&self, process: &os::Process, tone: Tone, text: &mut Text) {
        let mut verdict = self.verdict(process);
        // The variables may have changed since the verdict.
        verdict.missing = self.missing();
        cpu::identify(&mut verdict.machine);
        let record = self.record();
        Message { arch: ARCH, record, needs: &self.needs, verdict: &verdict, tone }.write(text);
    }

    /// Whether what is missing is needed by the whole file, and not by this guard alone.
    pub fn lacks_shared_needs(&self) -> bool {
        !self.needs.own.contains(self.missing())
    }

    /// What a program's guard does: exit if it may, and else warn.
    pub fn tone(&self) -> Tone {
        // A library has no right to end someone else's process.
        if !self.warns && self.is_in_executable() { Tone::Refusal } else { Tone::Warning }
    }

    pub fn is_in_executable(&self) -> bool {
        self.in_executable || os::is_executable()
    }

    pub fn record(&self) -> Record<'static> {
        Record(self.record)
    }

    /// Prints the hint about unused features, once in a process.
    pub fn hint(&self, process: &os::Process) {
        static PRINTED: AtomicBool = AtomicBool::new(false);
        let dispatched =
            Spec::parse(ARCH.table(), self.record().get("dispatched")).unwrap_or_default().named;
        let compiled = (self.needs.required - self.needs.own) | self.needs.given;
        let hint = Hint::new(ARCH, query::machine(process).usable(ARCH), compiled, dispatched);
        if let Some(hint) = hint.filter(|_| !PRINTED.load(Relaxed)) {
            PRINTED.store(true, Relaxed);
            let mut buffer = [0; 1024];
            let mut text = Text::new(&mut buffer);
            hint.write(ARCH, text.bytes(self.record().get("program")).str(": "));
            os::report(text.byte(b'\n').written());
        }
    }

    /// Prints the message and then `more`. After a refusal it exits.
    #[cold]
    #[inline(never)]
    pub fn report(&self, process: &os::Process, tone: Tone, more: &[u8]) {
        let mut buffer = [0; CAPACITY];
        let mut text = Text::new(&mut buffer);
        self.describe(process, tone, &mut text);
        let text = text.bytes(more).byte(b'\n').written();
        if tone == Tone::Refusal {
            os::fail(text, EXIT_CODE);
        }
        os::report(text);
    }
}

#[cfg(not(core_object = "this"))]
impl Guard {
    pub const fn new(requirement: &crate::Requirement, record: &'static [u8]) -> Guard {
        Guard {
            state: AtomicU8::new(UNCHECKED),
            warns: requirement.site.options.warns(),
            in_executable: requirement.site.in_executable(),
            masks: cpu::masks(requirement.needs.required),
            on_pass: if requirement.site.options.hint_unused {
                Some(crate::entry::hint_unused)
            } else {
                None
            },
            on_refusal: if requirement.site.fallback().is_some() {
                Some(crate::entry::fall_back)
            } else {
                None
            },
            record,
            needs: requirement.needs,
            missing: SharedSet::new(),
        }
    }

    /// Makes it a library's guard, which does this instead of printing and exiting.
    #[track_caller]
    pub const fn in_library(self, on_refusal: Action) -> Guard {
        assert!(
            !self.warns && self.on_pass.is_none() && self.on_refusal.is_none(),
            "a library's guard takes only `require` and `help`"
        );
        Guard { on_refusal: Some(on_refusal), ..self }
    }
}

/// `Unguarded::<true>::warn()` is deprecated, which is how a macro can raise a warning.
pub struct Unguarded<const NEEDS_A_GUARD: bool>;

impl Unguarded<false> {
    pub const fn warn() {}
}

include!(concat!(env!("OUT_DIR"), "/unguarded.rs"));
