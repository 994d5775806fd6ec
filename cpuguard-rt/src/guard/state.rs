//! A guard's data.

use core::ptr::{from_ref, null_mut};
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

use crate::feature::SharedSet;
use crate::platform::cpu;
use crate::platform::os::Process;
use crate::requirement::Requirement;

/// `EX_CONFIG` of `sysexits.h`.
pub const EXIT_CODE: i32 = 78;

/// The values of a guard's first byte.
pub const UNCHECKED: u8 = 0;
pub const PASSED: u8 = 1;
pub const REFUSED: u8 = 2;

/// An entry of the core that the hook calls. A file links only those that its guards name.
pub type Action = unsafe extern "C" fn(&'static Guard, &Process);

/// Only plain loads and stores touch the atomics: on AArch64 anything more may need LSE, or
/// helpers that start-up code has yet to initialise. Racing threads store the same values.
#[repr(C)]
pub struct Guard {
    pub(super) state: AtomicU8,
    /// How often the hook has been called.
    pub(super) calls: AtomicU8,
    pub(super) warns: bool,
    /// True from the start if the compiler knew it. Otherwise a program's guard finds out.
    pub(super) in_executable: AtomicBool,
    pub(super) masks: cpu::Masks,
    /// All that the hook does, for a guard that may be in someone else's process.
    pub(super) in_host: Option<Action>,
    pub(super) on_pass: Option<Action>,
    pub(super) on_refusal: Option<Action>,
    /// The guard of this file whose hook ran before.
    pub(super) previous: GuardCell,
    pub(super) record: &'static [u8],
    pub(super) requirement: Requirement,
    pub(super) missing: SharedSet,
}

/// A guard, or none. Only hooks set one, and the loader runs one hook at a time.
pub struct GuardCell(AtomicPtr<Guard>);

impl GuardCell {
    pub const fn empty() -> GuardCell {
        GuardCell(AtomicPtr::new(null_mut()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&'static Guard> {
        // SAFETY: it is null or a static guard.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline(always)]
    pub fn set(&self, guard: Option<&'static Guard>) {
        self.0.store(guard.map_or(null_mut(), |guard| from_ref(guard).cast_mut()), Release);
    }
}
