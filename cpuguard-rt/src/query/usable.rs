//! The usable features, which are worked out once.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use super::tier::Cap;
use super::variables;
use crate::feature::{Set, SharedSet, UnknownWord, x86};
use crate::machine::Machine;
use crate::platform::cpu::{self, amx};
use crate::platform::{ARCH, os};

/// How the cap was fixed, above its 16 bits.
pub const BY_PROGRAM: u32 = 1 << 16;
pub const BY_USE: u32 = 1 << 17;

/// Zero until it is fixed.
static CAP: AtomicU32 = AtomicU32::new(0);
static USABLE: SharedSet = SharedSet::new();
static IS_KNOWN: AtomicBool = AtomicBool::new(false);

/// The features whose state can change, when the process is given AMX.
pub const NEED_PERMISSION: Set = x86::ON_REQUEST.when(ARCH.is_x86());

/// Returns zero, or else the cap that was fixed before.
pub fn fix_cap(cap: u32) -> u32 {
    CAP.compare_exchange(0, cap, AcqRel, Acquire).unwrap_or_else(|earlier| earlier)
}

/// Fixes the cap, if the program has not.
pub fn cap() -> Cap {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if CAP.load(Acquire) == 0 {
        let mut cap = Cap::NONE;
        variables::read(&os::Process::running(), variables::MAX_ISA, &WARNED, &mut |value| {
            cap = Cap::parse(ARCH, value).ok_or(UnknownWord(value))?;
            Ok(())
        });
        fix_cap(u32::from(cap.0) | BY_USE);
    }
    Cap(CAP.load(Acquire) as u16)
}

/// The machine under `CPUGUARD_SIMULATE`. It does not fix the cap.
pub fn machine(process: &os::Process) -> Machine {
    let mut machine = cpu::cached_features();
    variables::overrides(process).apply(ARCH, ARCH.table().lowest_level(), &mut machine);
    machine
}

/// Those of `wanted` that are usable.
pub fn usable(wanted: Set) -> Set {
    if !IS_KNOWN.load(Acquire) {
        USABLE.store(machine(&os::Process::running()).usable(ARCH) - cap().hidden(ARCH));
        IS_KNOWN.store(true, Release);
    }
    let usable = USABLE.load() & wanted;
    static HAS_PERMISSION: AtomicBool = AtomicBool::new(false);
    if usable.meets(NEED_PERMISSION) && !HAS_PERMISSION.load(Relaxed) {
        if !amx::is_permitted() {
            return usable - NEED_PERMISSION;
        }
        HAS_PERMISSION.store(true, Relaxed);
    }
    usable
}

/// What is usable, or could become so. Only after a call of [`usable`].
pub fn possible() -> Set {
    USABLE.load()
}
