//! A guard: the data that a macro leaves in a program, and what is done with it at start-up.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32};

use crate::message::{CAPACITY, Message, Tone};
use crate::platform::{ARCH, cpu, os};
use crate::record::Record;
use crate::{Needs, Requirement, Set, Text, Verdict, judge, variables};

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
    on_refusal: Option<Action>,
    record: &'static [u8],
    needs: Needs,
    missing: [AtomicU32; 4],
}

impl Guard {
    pub const fn new(requirement: &Requirement, record: &'static [u8]) -> Guard {
        Guard {
            state: AtomicU8::new(UNCHECKED),
            warns: requirement.site.options.warns(),
            in_executable: requirement.site.in_executable(),
            masks: cpu::masks(requirement.needs.required),
            on_refusal: None,
            record,
            needs: requirement.needs,
            missing: [const { AtomicU32::new(0) }; 4],
        }
    }

    /// Makes it a library's guard, which does this instead of printing and exiting.
    #[track_caller]
    pub const fn in_library(self, on_refusal: Action) -> Guard {
        assert!(!self.warns, "a library's guard takes only `require` and `help`");
        Guard { on_refusal: Some(on_refusal), ..self }
    }

    /// The start-up hook. It may be called more than once.
    #[inline(always)]
    pub fn start(&'static self, process: &os::Process) {
        if self.state.load(Acquire) == UNCHECKED && !self.passes(process) {
            match self.on_refusal {
                // SAFETY: an action asks only to be called from the hook.
                Some(action) => unsafe { action(self, process) },
                None => self.report(process, self.tone(), &[]),
            }
        }
    }

    /// The verdict, which is reached once.
    #[inline(always)]
    pub fn passes(&self, process: &os::Process) -> bool {
        match self.state.load(Acquire) {
            UNCHECKED if cpu::passes(&self.masks) && !process.may_have_variables() => {
                self.state.store(PASSED, Release);
                true
            }
            UNCHECKED => self.decide(process),
            state => state == PASSED,
        }
    }

    #[cold]
    #[inline(never)]
    fn decide(&self, process: &os::Process) -> bool {
        let mut missing = self.verdict(process).missing.0;
        let passes = missing == 0;
        for word in &self.missing {
            word.store(missing as u32, Relaxed);
            missing >>= 32;
        }
        self.state.store(if passes { PASSED } else { REFUSED }, Release);
        passes
    }

    #[inline(never)]
    fn verdict(&self, process: &os::Process) -> Verdict {
        judge(ARCH, &self.needs, cpu::features(), &variables::overrides(process))
    }

    pub fn missing(&self) -> Set {
        Set(self.missing.iter().rfold(0, |set, word| set << 32 | u128::from(word.load(Relaxed))))
    }

    #[inline(never)]
    pub fn describe(&self, process: &os::Process, tone: Tone, text: &mut Text) {
        let mut verdict = self.verdict(process);
        // The variables may have changed since the verdict.
        verdict.missing = self.missing();
        cpu::identify(&mut verdict.machine);
        let record = Record(self.record);
        Message { arch: ARCH, record, needs: &self.needs, verdict: &verdict, tone }.write(text);
    }

    /// Whether what is missing is needed by the whole file, and not by this guard alone.
    pub fn lacks_shared_needs(&self) -> bool {
        !self.needs.own.contains(self.missing())
    }

    /// What a program's guard does: exit if it may, and else warn.
    pub fn tone(&self) -> Tone {
        // A library has no right to end someone else's process.
        let exits = !self.warns && (self.in_executable || os::is_executable());
        if exits { Tone::Refusal } else { Tone::Warning }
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

/// `Unguarded::<true>::warn()` is deprecated, which is how a macro can raise a warning.
pub struct Unguarded<const NEEDS_A_GUARD: bool>;

impl Unguarded<false> {
    pub const fn warn() {}
}

include!(concat!(env!("OUT_DIR"), "/unguarded.rs"));
