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

/// Only plain loads and stores touch the atomics: on AArch64 anything more may need LSE, or
/// helpers that start-up code has yet to initialise. Racing threads store the same values.
#[repr(C)]
pub struct Guard {
    state: AtomicU8,
    warns: bool,
    /// Whether the compiler knew that it was building an executable.
    in_executable: bool,
    masks: cpu::Masks,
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
            record,
            needs: requirement.needs,
            missing: [const { AtomicU32::new(0) }; 4],
        }
    }

    /// The start-up hook. It may be called more than once.
    #[inline(always)]
    pub fn start(&self, process: &os::Process) {
        if self.state.load(Acquire) == UNCHECKED && !self.passes(process) {
            self.refuse(process);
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

    #[cold]
    #[inline(never)]
    fn refuse(&self, process: &os::Process) {
        // A library has no right to end someone else's process.
        let exits = !self.warns && (self.in_executable || os::is_executable());
        let mut buffer = [0; CAPACITY];
        let mut text = Text::new(&mut buffer);
        self.describe(process, if exits { Tone::Refusal } else { Tone::Warning }, &mut text);
        let text = text.str("\n").written();
        if exits {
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
