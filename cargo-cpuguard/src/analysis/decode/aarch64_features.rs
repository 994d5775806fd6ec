//! The features that each AArch64 instruction needs.

use std::sync::LazyLock;

use cpuguard_rt::Set;
use cpuguard_rt::feature::aarch64::{
    DECODED, DIT, DPB, DPB2, ECV, FP8, MTE, RAND, SHA3, SME, SSBS,
};
use disarm64::InsnOpcode;
use disarm64_defn::InsnFeatureSet as Listed;

use crate::base::UNREAD;

/// Every CPU has the first four, `chkfeat` is a NOP on older ones, and unwinders use the guarded
/// control stack only after that has found one.
const HARMLESS: [Listed; 6] =
    [Listed::V8, Listed::V8R, Listed::FP, Listed::SIMD, Listed::CHK, Listed::GCS];

/// The rows that each of the disassembler's features stands for.
static ROWS: LazyLock<Vec<Set>> = LazyLock::new(|| {
    let mut rows = Vec::new();
    for (feature, names) in DECODED {
        for name in *names {
            let at =
                name.parse::<Listed>().expect("the table has the disassembler's names") as usize;
            rows.resize(rows.len().max(at + 1), Set::EMPTY);
            rows[at] |= *feature;
        }
    }
    rows
});

/// `None` if it is no instruction that the disassembler knows.
#[inline(always)]
pub fn features(word: u32) -> Option<Set> {
    let is = |mask: u32, value: u32| word & mask == value;
    // Hints are NOPs on older CPUs, and these groups of common instructions have no newer members
    // but for tags, CSSC's minimum and maximum, and PAuth_LR's authentication.
    let is_plain = is(0xffff_f01f, 0xd503_201f)
        || is(0x1c00_0000, 0x1000_0000)
            && !is(0x0380_0000, 0x0180_0000)
            && !is(0x4380_0000, 0x4380_0000)
        || is(0x1e00_0000, 0x0a00_0000)
        || is(0x3b00_0000, 0x3900_0000)
        || is(0x7c00_0000, 0x1400_0000);
    if is_plain {
        return Some(Set::EMPTY);
    }
    let listed = disarm64::decoder::decode(word)?.definition().feature_set;
    Some(match ROWS.get(listed as usize) {
        // The disassembler lists SHA-512 with SHA-2, and rustc with SHA-3.
        _ if listed == Listed::SHA2 && is(0xff00_0000, 0xce00_0000) => SHA3,
        // It lists all conversions to and from fixed point with those of half precision.
        _ if is(0x8f80_e400, 0x0f00_e400) && !is(0x0060_0000, 0) && listed != Listed::SIMD => {
            Set::EMPTY
        }
        // It lists `addg` and `subg` with the plain additions.
        _ if is(0x9fc0_0000, 0x9180_0000) => MTE,
        Some(rows) if !rows.is_empty() => *rows,
        _ if !HARMLESS.contains(&listed) => UNREAD,
        _ if is(0xffc7_0000, 0xd503_0000) => of_system_operand(word),
        _ => Set::EMPTY,
    })
}

/// `mrs`, `msr` and `dc` are old, but some of the operands that programs may give them are not.
fn of_system_operand(word: u32) -> Set {
    let field = |low: u32, width: u32| word >> low & ((1 << width) - 1);
    // The manual's op0, CRn, CRm and op2.
    match (field(19, 2), field(12, 4), field(8, 4), field(5, 3)) {
        (0, 4, _, 1) | (3, 4, 2, 6) => SSBS,
        (0, 4, _, 2) | (3, 4, 2, 5) => DIT,
        (0, 4, _, 3) | (3, 4, 2, 2) | (3, 13, 0, 5) => SME,
        (0, 4, _, 4) | (3, 4, 2, 7) | (1, 7, 4, 3 | 4) | (1, 7, 10 | 12..=14, 3 | 5) => MTE,
        (1, 7, 12, 1) => DPB,
        (1, 7, 13, 1) => DPB2,
        (3, 2, 4, 0 | 1) => RAND,
        (3, 4, 4, 2) => FP8,
        (3, 14, 0, 5 | 6) => ECV,
        // The controls of prediction.
        (1, 7, 3, _) | (3, 13, 0, 7) => UNREAD,
        _ => Set::EMPTY,
    }
}
