//! 64-bit POWER. Bits are Linux's HWCAPs (`Documentation/arch/powerpc/elf_hwcaps.rst`).

use super::{Probe, Table};
use crate::Set;
use crate::detect::hwcap::{ALWAYS, HWCAP, HWCAP2, one};

const ISA_2_07: Probe = one(HWCAP2, 31, ALWAYS);
const ISA_3_0: Probe = one(HWCAP2, 23, ALWAYS);
const ISA_3_1: Probe = one(HWCAP2, 18, ALWAYS);

table! {
    features {
        ALTIVEC "altivec", Used, one(HWCAP, 28, ALWAYS);
        MMA "mma", Incidental, one(HWCAP2, 17, ALWAYS) => POWER9_VECTOR;
        MSYNC "msync", Invisible, Probe::NONE;
        PARTWORD_ATOMICS "partword-atomics", Used, ISA_2_07;
        POWER10_VECTOR "power10-vector", Used, ISA_3_1 => POWER9_VECTOR;
        POWER8_ALTIVEC "power8-altivec", Used, ISA_2_07 => ALTIVEC;
        POWER8_CRYPTO "power8-crypto", Used, one(HWCAP2, 25, ALWAYS) => POWER8_ALTIVEC;
        POWER8_VECTOR "power8-vector", Used, ISA_2_07 => POWER8_ALTIVEC VSX;
        POWER9_ALTIVEC "power9-altivec", Used, ISA_3_0 => POWER8_ALTIVEC;
        POWER9_VECTOR "power9-vector", Used, ISA_3_0 => POWER8_VECTOR POWER9_ALTIVEC;
        QUADWORD_ATOMICS "quadword-atomics", Used, ISA_2_07;
        VSX "vsx", Used, one(HWCAP, 7, ALWAYS) => ALTIVEC;
    }
    levels {
        PWR7 "pwr7" "power7" = ALTIVEC VSX;
        PWR8 "pwr8" "power8" = PWR7 PARTWORD_ATOMICS POWER8_ALTIVEC POWER8_CRYPTO POWER8_VECTOR
            QUADWORD_ATOMICS;
        PWR9 "pwr9" "power9" = PWR8 POWER9_ALTIVEC POWER9_VECTOR;
        PWR10 "pwr10" "power10" = PWR9 MMA POWER10_VECTOR;
    }
    level_markers {}
}
