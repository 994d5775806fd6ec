//! 64-bit POWER. Bits are Linux's HWCAPs (`Documentation/arch/powerpc/elf_hwcaps.rst`).

use super::probe::{ALWAYS, HWCAP, HWCAP2, Probe, one};
use super::table::table;

const ISA_2_07: Probe = one(HWCAP2, 31, ALWAYS);
const ISA_3_0: Probe = one(HWCAP2, 23, ALWAYS);
const ISA_3_1: Probe = one(HWCAP2, 18, ALWAYS);

table! {
    features {
        ALTIVEC "altivec", Used, one(HWCAP, 28, ALWAYS), is Fast;
        MMA "mma", Incidental, one(HWCAP2, 17, ALWAYS) => POWER9_VECTOR;
        MSYNC "msync", Invisible, Probe::NONE;
        PARTWORD_ATOMICS "partword-atomics", Used, ISA_2_07, is Fast;
        POWER10_VECTOR "power10-vector", Used, ISA_3_1 => POWER9_VECTOR, is Fast, c "_ARCH_PWR10";
        POWER8_ALTIVEC "power8-altivec", Used, ISA_2_07 => ALTIVEC, is Fast;
        POWER8_CRYPTO "power8-crypto", Used, one(HWCAP2, 25, ALWAYS) => POWER8_ALTIVEC, is Fast;
        POWER8_VECTOR "power8-vector", Used, ISA_2_07 => POWER8_ALTIVEC VSX, is Fast, c "_ARCH_PWR8";
        POWER9_ALTIVEC "power9-altivec", Used, ISA_3_0 => POWER8_ALTIVEC, is Fast;
        POWER9_VECTOR "power9-vector", Used, ISA_3_0 => POWER8_VECTOR POWER9_ALTIVEC,
            is Fast, c "_ARCH_PWR9";
        QUADWORD_ATOMICS "quadword-atomics", Used, ISA_2_07, is Fast;
        VSX "vsx", Used, one(HWCAP, 7, ALWAYS) => ALTIVEC, is Fast;
    }
    levels {
        PWR7 "pwr7" "power7" = ALTIVEC VSX;
        PWR8 "pwr8" "power8" = PWR7 PARTWORD_ATOMICS POWER8_ALTIVEC POWER8_CRYPTO POWER8_VECTOR
            QUADWORD_ATOMICS;
        PWR9 "pwr9" "power9" = PWR8 POWER9_ALTIVEC POWER9_VECTOR;
        PWR10 "pwr10" "power10" = PWR9 MMA POWER10_VECTOR;
    }
}
