//! Decodes macOS's `hw.optional` sysctls.

use super::value::Machine;
use crate::feature::Set;
use crate::feature::aarch64::*;
use crate::text::{Text, until};

/// What the first Apple silicon Mac has. Big Sur has no `FEAT_` keys to say so.
pub const APPLE_M1: Set = Set::all(&[V8_4, AES, SHA2, SHA3, FP16, FHM, FLAGM2, FRINTTS, DPB2, SB]);

/// `sysctl` takes a key that ends in NUL, and gives `None` for one that the system lacks.
/// `assumed` is what the machine has unless it says otherwise.
pub fn aarch64(sysctl: impl Fn(&[u8]) -> Option<u64>, assumed: Set) -> Machine {
    let mut machine = Machine { present: assumed - TABLE.invisible, ..Machine::UNKNOWN };
    let mut keys = APPLE_KEYS.as_bytes();
    for &row in APPLE_ROWS {
        let (key, rest) = until(keys, b' ');
        let mut buffer = [0; 48];
        let mut name = Text::new(&mut buffer);
        name.str("hw.optional.arm.FEAT_").bytes(key).byte(0);
        machine.learn(Set::of(row.into()), sysctl(name.written()).map(|value| value != 0));
        keys = rest;
    }
    // The kernel must enable SVE and SME, so one that has no key for them cannot run them.
    machine.learn(TABLE.dependants((SVE | SME) - machine.present), Some(false));
    machine
}

/// macOS leaves the AVX-512 state out of a thread's XCR0 until its first AVX-512 instruction
/// (XNU, `osfmk/i386/fpu.c`), so there the sysctl is the test for it.
pub fn xcr0(reported: u32, sysctl: impl Fn(&[u8]) -> Option<u64>) -> u32 {
    const AVX512_STATE: u32 = 0xe0;
    let on_demand = sysctl(b"hw.optional.avx512f\0").is_some_and(|value| value != 0);
    reported | if on_demand { AVX512_STATE } else { 0 }
}
