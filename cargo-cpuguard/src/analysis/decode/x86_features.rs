//! The features that each x86 opcode needs.

use std::sync::LazyLock;

use cpuguard_rt::Set;
use cpuguard_rt::feature::x86;
use iced_x86::{Code, CpuidFeature, Mnemonic};

use crate::base::UNREAD;

static ROWS: LazyLock<Vec<Set>> = LazyLock::new(|| CpuidFeature::values().map(rows_of).collect());

/// Whatever is not accounted for here is [`UNREAD`], so a newer iced adds no blind spot.
fn rows_of(feature: CpuidFeature) -> Set {
    use CpuidFeature::*;
    match feature {
        // Every x86-64 CPU has these.
        INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64 | CLFSH | CMOV | CPUID
        | CX8 | FPU | FPU287 | FPU387 | MMX | MULTIBYTENOP | RDPMC | SEP | SYSCALL | TSC => {
            Set::EMPTY
        }
        // Older CPUs run these as NOPs.
        CET_IBT | CLDEMOTE | MPX | PAUSE | PREFETCHITI | PREFETCHW | PREFETCHWT1 => Set::EMPTY,
        // Unwinders use these only if `rdssp`, a NOP on older CPUs, finds a shadow stack.
        CET_SS => Set::EMPTY,
        HLE_or_RTM => x86::RTM,
        AESKLE => x86::KL,
        _ => x86::TABLE.feature(format!("{feature:?}").as_bytes()).unwrap_or(UNREAD),
    }
}

pub fn features(code: Code) -> Set {
    let listed: Set = code.cpuid_features().iter().map(|&feature| ROWS[feature as usize]).collect();
    match code.mnemonic() {
        // Older CPUs run TZCNT as BSF, which is how compilers use it. XGETBV is part of a check.
        Mnemonic::Tzcnt | Mnemonic::Xgetbv => Set::EMPTY,
        Mnemonic::Lahf | Mnemonic::Sahf => x86::LAHFSAHF,
        // No unwinder writes to the shadow stack.
        Mnemonic::Wrssd | Mnemonic::Wrssq => UNREAD,
        // In a program these fault on every CPU alike.
        _ if code.is_privileged() => listed - x86::TABLE.invisible - UNREAD,
        _ => listed - x86::TABLE.invisible,
    }
}
