//! 64-bit RISC-V. Bits are Linux's HWCAP letters and `riscv_hwprobe` extensions
//! (`Documentation/arch/riscv/hwprobe.rst`). Shorthands such as `b` are checked through their parts.

use super::probe::{ALWAYS, HWCAP, HWPROBE, Probe, VECTOR_LENGTH, one, since};
use super::table::table;

const fn letter(name: u8) -> Probe {
    one(HWCAP, name - b'a', ALWAYS)
}

table! {
    features {
        A "a", Used, letter(b'a') => ZAAMO ZALRSC;
        B "b", Invisible, Probe::NONE => ZBA ZBB ZBS;
        C "c", Used, letter(b'c') => ZCA;
        D "d", Used, letter(b'd') => F;
        E "e", Invisible, Probe::NONE;
        F "f", Used, letter(b'f') => ZICSR;
        M "m", Used, letter(b'm');
        SUPM "supm", Incidental, one(HWPROBE, 49, since(6, 13));
        // Vendors' kernels set the letter for vectors 0.7.1 too, whose encodings differ.
        V "v", Used, one(HWPROBE, 2, ALWAYS) => ZVE64D ZVL128B, is Fast;
        ZA128RS "za128rs", Invisible, Probe::NONE;
        ZA64RS "za64rs", Invisible, Probe::NONE => ZA128RS;
        ZAAMO "zaamo", Used, one(HWPROBE, 56, since(6, 15));
        ZABHA "zabha", Used, one(HWPROBE, 58, since(6, 16)) => ZAAMO;
        ZACAS "zacas", Used, one(HWPROBE, 34, since(6, 8)) => ZAAMO;
        ZALRSC "zalrsc", Used, one(HWPROBE, 57, since(6, 15));
        ZAMA16B "zama16b", Invisible, Probe::NONE;
        ZAWRS "zawrs", Incidental, one(HWPROBE, 48, since(6, 11));
        ZBA "zba", Used, one(HWPROBE, 3, since(6, 5)), is Fast;
        ZBB "zbb", Used, one(HWPROBE, 4, since(6, 5)), is Fast;
        ZBC "zbc", Used, one(HWPROBE, 7, since(6, 8)) => ZBKC;
        ZBKB "zbkb", Used, one(HWPROBE, 8, since(6, 8));
        ZBKC "zbkc", Used, one(HWPROBE, 9, since(6, 8));
        ZBKX "zbkx", Used, one(HWPROBE, 10, since(6, 8));
        ZBS "zbs", Used, one(HWPROBE, 5, since(6, 5)), is Fast;
        ZCA "zca", Used, one(HWPROBE, 43, since(6, 11));
        ZCB "zcb", Used, one(HWPROBE, 44, since(6, 11)) => ZCA;
        ZCMOP "zcmop", Incidental, one(HWPROBE, 47, since(6, 11)) => ZCA;
        ZDINX "zdinx", Invisible, Probe::NONE => ZFINX;
        ZFA "zfa", Used, one(HWPROBE, 32, since(6, 8)) => F;
        ZFBFMIN "zfbfmin", Intrinsic, one(HWPROBE, 52, since(6, 15)) => F;
        ZFH "zfh", Used, one(HWPROBE, 27, since(6, 8)) => ZFHMIN;
        ZFHMIN "zfhmin", Used, one(HWPROBE, 28, since(6, 8)) => F;
        ZFINX "zfinx", Invisible, Probe::NONE => ZICSR;
        ZHINX "zhinx", Invisible, Probe::NONE => ZHINXMIN;
        ZHINXMIN "zhinxmin", Invisible, Probe::NONE => ZFINX;
        ZIC64B "zic64b", Invisible, Probe::NONE;
        ZICBOM "zicbom", Incidental, one(HWPROBE, 55, since(6, 15));
        ZICBOP "zicbop", Invisible, Probe::NONE;
        ZICBOZ "zicboz", Incidental, one(HWPROBE, 6, since(6, 7));
        ZICCAMOA "ziccamoa", Invisible, Probe::NONE;
        ZICCIF "ziccif", Invisible, Probe::NONE;
        ZICCLSM "zicclsm", Invisible, Probe::NONE;
        ZICCRSE "ziccrse", Invisible, Probe::NONE;
        ZICNTR "zicntr", Incidental, one(HWPROBE, 50, since(6, 15)) => ZICSR;
        ZICOND "zicond", Used, one(HWPROBE, 35, since(6, 8)), is Fast;
        ZICSR "zicsr", Invisible, Probe::NONE;
        ZIFENCEI "zifencei", Invisible, Probe::NONE;
        ZIHINTNTL "zihintntl", Incidental, one(HWPROBE, 29, since(6, 8));
        ZIHINTPAUSE "zihintpause", Incidental, one(HWPROBE, 36, since(6, 10));
        ZIHPM "zihpm", Incidental, one(HWPROBE, 51, since(6, 15)) => ZICSR;
        ZIMOP "zimop", Incidental, one(HWPROBE, 42, since(6, 11));
        ZK "zk", Invisible, Probe::NONE => ZKN ZKR ZKT;
        ZKN "zkn", Invisible, Probe::NONE => ZBKB ZBKC ZBKX ZKND ZKNE ZKNH;
        ZKND "zknd", Used, one(HWPROBE, 11, since(6, 8));
        ZKNE "zkne", Used, one(HWPROBE, 12, since(6, 8));
        ZKNH "zknh", Used, one(HWPROBE, 13, since(6, 8));
        ZKR "zkr", Invisible, Probe::NONE;
        ZKS "zks", Invisible, Probe::NONE => ZBKB ZBKC ZBKX ZKSED ZKSH;
        ZKSED "zksed", Used, one(HWPROBE, 14, since(6, 8));
        ZKSH "zksh", Used, one(HWPROBE, 15, since(6, 8));
        ZKT "zkt", Incidental, one(HWPROBE, 16, since(6, 8));
        // A part of `m`, which Linux needs.
        ZMMUL "zmmul", Invisible, Probe::NONE;
        ZTSO "ztso", Used, one(HWPROBE, 33, since(6, 8));
        ZVBB "zvbb", Used, one(HWPROBE, 17, since(6, 8)) => ZVKB;
        ZVBC "zvbc", Used, one(HWPROBE, 18, since(6, 8)) => ZVE64X;
        ZVE32F "zve32f", Used, one(HWPROBE, 38, since(6, 11)) => F ZVE32X;
        ZVE32X "zve32x", Used, one(HWPROBE, 37, since(6, 11)) => ZICSR ZVL32B;
        ZVE64D "zve64d", Used, one(HWPROBE, 41, since(6, 11)) => D ZVE64F;
        ZVE64F "zve64f", Used, one(HWPROBE, 40, since(6, 11)) => ZVE32F ZVE64X;
        ZVE64X "zve64x", Used, one(HWPROBE, 39, since(6, 11)) => ZVE32X ZVL64B;
        ZVFBFMIN "zvfbfmin", Intrinsic, one(HWPROBE, 53, since(6, 15)) => ZVE32F;
        ZVFBFWMA "zvfbfwma", Intrinsic, one(HWPROBE, 54, since(6, 15)) => ZFBFMIN ZVFBFMIN;
        ZVFH "zvfh", Used, one(HWPROBE, 30, since(6, 8)) => ZFHMIN ZVFHMIN;
        ZVFHMIN "zvfhmin", Used, one(HWPROBE, 31, since(6, 8)) => ZVE32F;
        ZVKB "zvkb", Used, one(HWPROBE, 19, since(6, 8)) => ZVE32X;
        ZVKG "zvkg", Used, one(HWPROBE, 20, since(6, 8)) => ZVE32X;
        ZVKN "zvkn", Invisible, Probe::NONE => ZVKB ZVKNED ZVKNHB ZVKT;
        ZVKNC "zvknc", Invisible, Probe::NONE => ZVBC ZVKN;
        ZVKNED "zvkned", Used, one(HWPROBE, 21, since(6, 8)) => ZVE32X;
        ZVKNG "zvkng", Invisible, Probe::NONE => ZVKG ZVKN;
        ZVKNHA "zvknha", Used, one(HWPROBE, 22, since(6, 8)) => ZVE32X;
        ZVKNHB "zvknhb", Used, one(HWPROBE, 23, since(6, 8)) => ZVE64X ZVKNHA;
        ZVKS "zvks", Invisible, Probe::NONE => ZVKB ZVKSED ZVKSH ZVKT;
        ZVKSC "zvksc", Invisible, Probe::NONE => ZVBC ZVKS;
        ZVKSED "zvksed", Used, one(HWPROBE, 24, since(6, 8)) => ZVE32X;
        ZVKSG "zvksg", Invisible, Probe::NONE => ZVKG ZVKS;
        ZVKSH "zvksh", Used, one(HWPROBE, 25, since(6, 8)) => ZVE32X;
        ZVKT "zvkt", Incidental, one(HWPROBE, 26, since(6, 8));
        ZVL1024B "zvl1024b", Used, one(VECTOR_LENGTH, 10, ALWAYS) => ZVL512B;
        ZVL128B "zvl128b", Used, one(VECTOR_LENGTH, 7, ALWAYS) => ZVL64B;
        ZVL16384B "zvl16384b", Used, one(VECTOR_LENGTH, 14, ALWAYS) => ZVL8192B;
        ZVL2048B "zvl2048b", Used, one(VECTOR_LENGTH, 11, ALWAYS) => ZVL1024B;
        ZVL256B "zvl256b", Used, one(VECTOR_LENGTH, 8, ALWAYS) => ZVL128B;
        ZVL32768B "zvl32768b", Used, one(VECTOR_LENGTH, 15, ALWAYS) => ZVL16384B;
        ZVL32B "zvl32b", Used, one(VECTOR_LENGTH, 5, ALWAYS);
        ZVL4096B "zvl4096b", Used, one(VECTOR_LENGTH, 12, ALWAYS) => ZVL2048B;
        ZVL512B "zvl512b", Used, one(VECTOR_LENGTH, 9, ALWAYS) => ZVL256B;
        ZVL64B "zvl64b", Used, one(VECTOR_LENGTH, 6, ALWAYS) => ZVL32B;
        ZVL65536B "zvl65536b", Used, one(VECTOR_LENGTH, 16, ALWAYS) => ZVL32768B;
        ZVL8192B "zvl8192b", Used, one(VECTOR_LENGTH, 13, ALWAYS) => ZVL4096B;
    }
    levels {
        RV64GC "rv64gc" "rva20u64" = A C D F M ZAAMO ZALRSC ZCA ZICSR ZIFENCEI ZMMUL;
        RVA22 "rva22u64" "rva22" = RV64GC B ZA64RS ZA128RS ZBA ZBB ZBS ZFHMIN ZIC64B ZICBOM ZICBOP
            ZICBOZ ZICCAMOA ZICCIF ZICCLSM ZICCRSE ZICNTR ZIHINTPAUSE ZIHPM ZKT;
        RVA23 "rva23u64" "rva23" = RVA22 SUPM V ZAWRS ZCB ZCMOP ZFA ZICOND ZIHINTNTL ZIMOP ZVBB
            ZVE32F ZVE32X ZVE64D ZVE64F ZVE64X ZVFHMIN ZVKB ZVKT ZVL32B ZVL64B ZVL128B;
    }
}
