//! Tiers and data types, as oneDNN defines them.

use core::fmt;
use core::str::FromStr;

use cpuguard_rt::feature::names::{edit_distance, spells};
use cpuguard_rt::feature::{aarch64, powerpc};
use cpuguard_rt::query::tier::{Cap, Tier, tiers};
use cpuguard_rt::{Arch, Set};

use crate::error::Error;

/// One of oneDNN's instruction set tiers. It prints as the name that a cap takes, such as `avx2_vnni`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// SSE4.1.
    Sse41,
    /// AVX.
    Avx,
    /// AVX2.
    Avx2,
    /// AVX2 and AVX-VNNI.
    Avx2Vnni,
    /// [`Isa::Avx2Vnni`], AVX-VNNI-INT8 and AVX-NE-CONVERT.
    Avx2Vnni2,
    /// AVX-512 F, BW, VL and DQ.
    Avx512Core,
    /// [`Isa::Avx512Core`] and AVX512-VNNI.
    Avx512CoreVnni,
    /// [`Isa::Avx512CoreVnni`] and AVX512-BF16.
    Avx512CoreBf16,
    /// [`Isa::Avx512CoreBf16`], AVX512-FP16 and AVX-VNNI.
    Avx512CoreFp16,
    /// [`Isa::Avx512CoreFp16`] and AMX-TILE, -INT8 and -BF16, after [`request_amx`](crate::request_amx).
    Avx512CoreAmx,
    /// [`Isa::Avx512CoreAmx`] and AMX-FP16.
    Avx512CoreAmxFp16,
    /// [`Isa::Avx512CoreFp16`], [`Isa::Avx2Vnni2`], AVX10.2, APX and MOVRS.
    Avx10_2,
    /// [`Isa::Avx10_2`], [`Isa::Avx512CoreAmxFp16`] and AMX-FP8, -AVX512, -MOVRS and -TF32.
    Avx10_2Amx2,
    /// NEON.
    Asimd,
    /// SVE.
    Sve128,
    /// SVE of at least 256 bits.
    Sve256,
    /// SVE of at least 512 bits.
    Sve512,
    /// None of the others.
    Generic,
}

/// In the order of the tables of tiers, x86's first.
#[rustfmt::skip]
const ALL: [Isa; 17] = {
    use Isa::*;
    [
        Sse41, Avx, Avx2, Avx2Vnni, Avx2Vnni2, Avx512Core, Avx512CoreVnni, Avx512CoreBf16, Avx512CoreFp16,
        Avx512CoreAmx, Avx512CoreAmxFp16, Avx10_2, Avx10_2Amx2, Asimd, Sve128, Sve256, Sve512,
    ]
};

impl Isa {
    fn tier(self) -> Option<&'static Tier> {
        tiers(Arch::X86_64).iter().chain(tiers(Arch::Aarch64)).nth(self as usize)
    }

    /// For people, such as `Intel AVX2 with VNNI`.
    #[must_use]
    pub fn description(self) -> &'static str {
        self.tier().map_or("Generic", |tier| tier.description)
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.tier().map_or("generic", |tier| tier.name))
    }
}

/// The name that a tier prints as, or oneDNN's other name for it, in any letter case. The tier may
/// be another architecture's.
impl FromStr for Isa {
    type Err = Error;

    fn from_str(text: &str) -> Result<Isa, Error> {
        let word = text.trim().as_bytes();
        let found = ALL.into_iter().find(|isa| isa.tier().is_some_and(|tier| tier.is_named(word)));
        found.or(spells(word, b"generic").then_some(Isa::Generic)).ok_or_else(|| {
            let names = ALL.into_iter().filter_map(Isa::tier).map(|tier| tier.name);
            let nearest = names.min_by_key(|name| edit_distance(word, name.as_bytes()));
            Error::unknown(|text| {
                text.str("`").excerpt(word).str("` is no tier; the nearest is `");
                text.str(nearest.unwrap_or_default()).str("`");
            })
        })
    }
}

/// A type of the numbers in a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DataType {
    /// `f32`
    F32,
    /// bfloat16
    Bf16,
    /// IEEE half precision
    F16,
    /// An 8-bit float with 5 bits of exponent
    F8E5M2,
    /// An 8-bit float with 4 bits of exponent
    F8E4M3,
    /// `i32`
    I32,
    /// `i8`
    I8,
    /// `u8`
    U8,
}

/// What follows from a machine's usable features.
#[allow(missing_docs)]
pub struct Capabilities {
    arch: Arch,
    features: Set,
    /// One bit for each [`Isa`].
    tiers: u32,
    scalable_bytes: Option<usize>,
}

#[allow(missing_docs)]
impl Capabilities {
    pub fn new(arch: Arch, features: Set, cap: Cap, scalable_bytes: Option<usize>) -> Capabilities {
        let first = if arch == Arch::Aarch64 { Isa::Asimd } else { Isa::Sse41 };
        let reached = cap.reached(arch, features, scalable_bytes.unwrap_or(usize::MAX));
        Capabilities { arch, features, tiers: u32::from(reached.0) << first as u32, scalable_bytes }
    }

    pub fn has(&self, isa: Isa) -> bool {
        isa == Isa::Generic || self.tiers >> isa as u32 & 1 != 0
    }

    pub fn isa(&self) -> Isa {
        self.tiers.checked_ilog2().map_or(Isa::Generic, |best| ALL[best as usize])
    }

    pub fn vector_bytes(&self) -> Option<usize> {
        self.scalable_bytes.or(self.isa().tier().map(|tier| tier.width))
    }

    pub fn supports(&self, data_type: DataType) -> bool {
        self.supports_training(data_type)
            || matches!(data_type, DataType::Bf16 | DataType::F16) && self.has(Isa::Avx2Vnni2)
    }

    pub fn supports_training(&self, data_type: DataType) -> bool {
        let on = |arch, feature| self.arch == arch && self.features.meets(feature);
        match data_type {
            DataType::Bf16 => {
                self.has(Isa::Avx512Core)
                    || on(Arch::Aarch64, aarch64::BF16)
                    || on(Arch::Powerpc64, powerpc::MMA)
            }
            DataType::F16 => self.has(Isa::Avx512CoreFp16) || on(Arch::Aarch64, aarch64::FP16),
            DataType::F8E5M2 | DataType::F8E4M3 => self.has(Isa::Avx512CoreFp16),
            DataType::F32 | DataType::I32 | DataType::I8 | DataType::U8 => true,
        }
    }

    pub fn int8_weight_scale(&self) -> f32 {
        if self.arch.is_x86() && !self.has(Isa::Avx2Vnni) && !self.has(Isa::Avx512CoreVnni) {
            0.5
        } else {
            1.0
        }
    }
}
