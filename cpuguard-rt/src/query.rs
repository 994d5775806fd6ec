//! Which features code may use: those of the machine, under the variables and the cap.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use crate::platform::{ARCH, amx, cpu, os};
use crate::set::SharedSet;
use crate::spec::UnknownWord;
use crate::table::x86;
use crate::tier::Cap;
use crate::{Machine, Set, variables};

/// How the cap was fixed, above its 16 bits.
pub const BY_PROGRAM: u32 = 1 << 16;
pub const BY_USE: u32 = 1 << 17;

/// Zero until it is fixed.
static CAP: AtomicU32 = AtomicU32::new(0);
static USABLE: SharedSet = SharedSet::new();
static IS_KNOWN: AtomicBool = AtomicBool::new(false);

/// The features whose state can change, when the process is given AMX.
pub const NEED_PERMISSION: Set =
    Set(x86::AMX_TRANSPOSE.0 * 2 - x86::AMX_AVX512.0).when(ARCH.is_x86());

/// Returns zero, or else the cap that was fixed before.
pub fn fix_cap(cap: u32) -> u32 {
    CAP.compare_exchange(0, cap, AcqRel, Acquire).unwrap_or_else(|earlier| earlier)
}

/// Fixes the cap, if the program has not.
pub fn cap() -> Cap {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if CAP.load(Acquire) == 0 {
        let mut cap = Cap::NONE;
        variables::read(&os::Process::running(), c"CPUGUARD_MAX_ISA", &WARNED, &mut |value| {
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

/// Whether features that are not usable could become so.
pub fn may_come(lacking: Set) -> bool {
    !lacking.is_empty() && (USABLE.load() & NEED_PERMISSION).contains(lacking)
}
