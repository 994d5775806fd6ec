//! oneDNN's ISA tiers, and the cap that hides those above one of them.

use crate::feature::names::{edit_distance, spells};
use crate::feature::{Arch, Set, aarch64 as arm, x86};
use crate::text::Text;

pub struct Tier {
    pub name: &'static str,
    /// oneDNN's other name for it.
    alias: &'static str,
    pub description: &'static str,
    needs: Set,
    /// Features that no tier needs, and that a cap below this one hides all the same.
    brings: Set,
    /// The least vector length, in bytes.
    pub width: usize,
}

impl Tier {
    #[inline(always)]
    pub fn is_named(&self, word: &[u8]) -> bool {
        !word.is_empty()
            && (spells(word, self.name.as_bytes()) || spells(word, self.alias.as_bytes()))
    }
}

const fn tier(
    name: &'static str,
    alias: &'static str,
    width: usize,
    needs: &[Set],
    brings: &[Set],
    description: &'static str,
) -> Tier {
    Tier { name, alias, description, needs: Set::all(needs), brings: Set::all(brings), width }
}

const AVX512: Set = Set::all(&[x86::AVX512F, x86::AVX512BW, x86::AVX512VL, x86::AVX512DQ]);
const AVX512_BF16: Set = Set::all(&[AVX512, x86::AVX512VNNI, x86::AVX512BF16]);
const AVX512_FP16: Set = Set::all(&[AVX512_BF16, x86::AVX512FP16, x86::AVXVNNI]);
const AMX: Set = Set::all(&[AVX512_FP16, x86::AMX_TILE, x86::AMX_INT8, x86::AMX_BF16]);
const AVX2_VNNI_2: Set = Set::all(&[x86::AVXVNNI, x86::AVXVNNIINT8, x86::AVXNECONVERT]);
const AVX10_2: Set = Set::all(&[AVX512_FP16, AVX2_VNNI_2, x86::AVX10_2, x86::APXF, x86::MOVRS]);

/// From the least preferred to the most.
#[rustfmt::skip]
const X86: &[Tier] = {
    use x86::*;
    &[
        tier("sse41", "", 16, &[SSE4_1], &[], "Intel SSE4.1"),
        tier("avx", "", 32, &[AVX], &[], "Intel AVX"),
        tier("avx2", "", 32, &[AVX2], &[F16C, FMA], "Intel AVX2"),
        tier("avx2_vnni", "", 32, &[AVXVNNI], &[], "Intel AVX2 with VNNI"),
        tier("avx2_vnni_2", "", 32, &[AVX2_VNNI_2], &[AVXIFMA, AVXVNNIINT16], "Intel AVX2 with VNNI, bfloat16 and float16"),
        tier("avx512_core", "", 64, &[AVX512], &[AVX512CD], "Intel AVX-512 with BW, VL and DQ"),
        tier("avx512_core_vnni", "", 64, &[AVX512, AVX512VNNI],
            &[AVX512BITALG, AVX512IFMA, AVX512VBMI, AVX512VBMI2, AVX512VP2INTERSECT, AVX512VPOPCNTDQ], "Intel AVX-512 with VNNI"),
        tier("avx512_core_bf16", "", 64, &[AVX512_BF16], &[], "Intel AVX-512 with VNNI and bfloat16"),
        tier("avx512_core_fp16", "avx10_1_512", 64, &[AVX512_FP16], &[AVX10_1], "Intel AVX-512 with VNNI, bfloat16 and float16"),
        tier("avx512_core_amx", "avx10_1_512_amx", 64, &[AMX], &[], "Intel AVX-512 and AMX with 8-bit integers and bfloat16"),
        tier("avx512_core_amx_fp16", "avx10_1_512_amx_fp16", 64, &[AMX, AMX_FP16], &[AMX_COMPLEX], "Intel AVX-512 and AMX with 8-bit integers, bfloat16 and float16"),
        tier("avx10_2", "avx10_2_512", 64, &[self::AVX10_2], &[], "Intel AVX10.2"),
        tier("avx10_2_amx_2", "avx10_2_512_amx_2", 64, &[self::AVX10_2, AMX, AMX_FP16, AMX_FP8, AMX_AVX512, AMX_MOVRS, AMX_TF32], &[], "Intel AVX10.2 and AMX with float8"),
    ]
};

const AARCH64: &[Tier] = &[
    tier("asimd", "advanced_simd", 16, &[arm::NEON], &[], "AArch64 with Advanced SIMD"),
    tier("sve_128", "", 16, &[arm::SVE], &[arm::SME], "AArch64 with SVE of 128 bits"),
    tier("sve_256", "", 32, &[arm::SVE], &[], "AArch64 with SVE of 256 bits"),
    tier("sve_512", "", 64, &[arm::SVE], &[], "AArch64 with SVE of 512 bits"),
];

#[inline(always)]
pub const fn tiers(arch: Arch) -> &'static [Tier] {
    match arch {
        Arch::X86 | Arch::X86_64 => X86,
        Arch::Aarch64 => AARCH64,
        _ => &[],
    }
}

/// The tiers that are allowed, one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap(pub u16);

impl Cap {
    pub const NONE: Cap = Cap(u16::MAX);

    /// A tier, a level or `all`.
    #[inline(always)]
    pub fn parse(arch: Arch, word: &[u8]) -> Option<Cap> {
        let (word, table) = (word.trim_ascii(), arch.table());
        let (features, width) = match tiers(arch).iter().find(|tier| tier.is_named(word)) {
            Some(tier) => (table.close(tier.needs), tier.width),
            None if spells(word, b"all") || spells(word, b"default") => return Some(Cap::NONE),
            None => (table.level(word)?, usize::MAX),
        };
        Some(Cap::NONE.reached(arch, features, width))
    }

    /// Says that `word` is no cap, and which one it is most like.
    pub fn explain(arch: Arch, word: &[u8], text: &mut Text) {
        let names = tiers(arch).iter().map(|tier| tier.name.as_bytes()).chain([arch
            .table()
            .levels
            .nearest(word)
            .0]);
        let nearest =
            names.min_by_key(|name| edit_distance(word, name)).filter(|name| !name.is_empty());
        text.str("`")
            .excerpt(word)
            .str("` is no tier or level; the nearest is `")
            .bytes(nearest.unwrap_or(b"all"))
            .str("`");
    }

    /// Those of these tiers that a machine has, given its features and its longest vector.
    #[inline(always)]
    pub fn reached(self, arch: Arch, features: Set, width: usize) -> Cap {
        let has = |tier: &Tier| features.contains(tier.needs) && tier.width <= width;
        Cap(self.0 & tiers(arch).iter().rfold(0, |bits, tier| bits << 1 | u16::from(has(tier))))
    }

    pub fn iter(self, arch: Arch) -> impl Iterator<Item = &'static Tier> {
        tiers(arch)
            .iter()
            .zip(0..16)
            .filter(move |(_, bit)| self.0 >> bit & 1 != 0)
            .map(|(tier, _)| tier)
    }

    /// The features of the tiers that are not allowed, and all that build on them.
    #[inline(always)]
    pub fn hidden(self, arch: Arch) -> Set {
        if self == Cap::NONE {
            return Set::EMPTY;
        }
        let table = arch.table();
        let governed =
            |cap: Cap| table.close(cap.iter(arch).map(|tier| tier.needs | tier.brings).collect());
        // SSE4.2 came between two tiers, and x86-64-v2 has it. The others are scalar.
        let kept = (x86::SSE4_2 | x86::APXF | x86::MOVRS).when(arch.is_x86());
        table.dependants(governed(Cap::NONE) - governed(self) - kept - table.lowest_level())
    }
}
