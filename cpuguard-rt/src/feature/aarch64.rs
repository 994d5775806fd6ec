//! AArch64. Bits are Linux's HWCAPs (`Documentation/arch/arm64/elf_hwcaps.rst`).

use super::probe::{ALWAYS, HWCAP, HWCAP2, Probe, both, one, since};
use super::table::table;

table! {
    features {
        AES "aes" "pmull", Used, both(HWCAP, 3, 4, ALWAYS) => NEON,
            is Crypto, linux "aes" "pmull", apple "AES" "PMULL", windows 30, decoded "AES";
        BF16 "bf16", Intrinsic, one(HWCAP2, 14, since(5, 6)),
            is Fast, apple "BF16", windows 68, c "__ARM_FEATURE_BF16_VECTOR_ARITHMETIC", decoded "BFLOAT16" "BFLOAT16_SVE";
        BTI "bti", Incidental, one(HWCAP2, 17, since(5, 8)), apple "BTI";
        CRC "crc" "crc32", Used, one(HWCAP, 7, ALWAYS), apple "CRC32", windows 31, decoded "CRC";
        CSSC "cssc", Used, one(HWCAP2, 34, since(6, 2)), apple "CSSC", decoded "CSSC";
        DIT "dit", Incidental, one(HWCAP, 24, since(4, 17)), apple "DIT";
        DOTPROD "dotprod" "asimddp", Used, one(HWCAP, 20, since(4, 15)) => NEON,
            is Fast, apple "DotProd", windows 43, decoded "DOTPROD";
        DPB "dpb" "dcpop", Incidental, one(HWCAP, 16, since(4, 14)), is Marker, apple "DPB";
        DPB2 "dpb2" "dcpodp", Incidental, one(HWCAP2, 0, since(5, 2)) => DPB, apple "DPB2";
        ECV "ecv", Incidental, one(HWCAP2, 19, since(5, 16)), apple "ECV";
        F32MM "f32mm" "svef32mm", Intrinsic, one(HWCAP2, 10, since(5, 6)) => SVE,
            windows 58, c "__ARM_FEATURE_SVE_MATMUL_FP32", decoded "F32MM_SVE";
        F64MM "f64mm" "svef64mm", Intrinsic, one(HWCAP2, 11, since(5, 6)) => SVE,
            windows 59, c "__ARM_FEATURE_SVE_MATMUL_FP64", decoded "F64MM_SVE";
        FAMINMAX "faminmax", Used, one(HWCAP2, 50, since(6, 9)), decoded "FAMINMAX" "FAMINMAX_SVE2";
        FCMA "fcma", Used, one(HWCAP, 14, since(4, 12)) => NEON,
            apple "FCMA", c "__ARM_FEATURE_COMPLEX", decoded "COMPNUM";
        FHM "fhm" "asimdfhm" "fp16fml", Used, one(HWCAP, 23, since(4, 16)) => FP16,
            apple "FHM", decoded "FP_16_V8_2A";
        FLAGM "flagm", Intrinsic, one(HWCAP, 27, since(4, 17)), apple "FlagM", decoded "FLAGM";
        FLAGM2 "flagm2", Intrinsic, one(HWCAP2, 7, since(5, 3)), apple "FlagM2", decoded "FLAGMANIP";
        FP16 "fp16" "fphp" "asimdhp", Used, both(HWCAP, 9, 10, since(4, 6)) => NEON,
            is Fast, linux "fphp" "asimdhp", apple "FP16", windows 67, c "__ARM_FEATURE_FP16_SCALAR_ARITHMETIC", decoded "FP_F16" "SIMD_F16";
        FP8 "fp8" "f8cvt", Intrinsic, one(HWCAP2, 51, ALWAYS) => BF16 FAMINMAX LUT,
            decoded "FP8" "FP8_SVE2";
        FP8DOT2 "fp8dot2" "f8dp2", Intrinsic, one(HWCAP2, 54, ALWAYS) => FP8DOT4,
            decoded "FP8DOT2" "FP8DOT2_SVE";
        FP8DOT4 "fp8dot4" "f8dp4", Intrinsic, one(HWCAP2, 53, ALWAYS) => FP8FMA,
            decoded "FP8DOT4" "FP8DOT4_SVE";
        FP8FMA "fp8fma" "f8fma", Intrinsic, one(HWCAP2, 52, ALWAYS) => FP8,
            decoded "FP8FMA" "FP8FMA_SVE";
        FRINTTS "frintts" "frint", Used, one(HWCAP2, 8, since(5, 3)), apple "FRINTTS", decoded "FRINTTS";
        HBC "hbc", Intrinsic, one(HWCAP2, 44, since(6, 6)), apple "HBC", decoded "HBC";
        I8MM "i8mm", Used, one(HWCAP2, 13, since(5, 6)),
            is Fast, apple "I8MM", windows 66, c "__ARM_FEATURE_MATMUL_INT8", decoded "I8MM" "I8MM_SVE";
        JSCONV "jsconv" "jscvt", Intrinsic, one(HWCAP, 13, since(4, 12)) => NEON,
            apple "JSCVT", windows 44, c "__ARM_FEATURE_JCVT", decoded "JSCVT";
        LOR "lor", Invisible, Probe::NONE, decoded "LOR";
        LSE "lse" "atomics", Used, one(HWCAP, 8, since(4, 3)),
            is Fast, apple "LSE", windows 34, decoded "LSE";
        LSE128 "lse128", Used, one(HWCAP2, 47, since(6, 7)) => LSE, decoded "LSE128";
        LSE2 "lse2" "uscat", Used, one(HWCAP, 25, since(4, 17)), apple "LSE2", windows 62;
        LUT "lut", Intrinsic, one(HWCAP2, 49, since(6, 9)), decoded "LUT" "LUT_SVE2";
        MOPS "mops", Used, one(HWCAP2, 43, ALWAYS), decoded "MOPS" "MOPS_MEMTAG";
        MTE "mte" "memtag", Incidental, one(HWCAP2, 18, ALWAYS), apple "MTE" "MTE2", decoded "MEMTAG";
        NEON "neon" "asimd" "simd" "fp", Used, both(HWCAP, 0, 1, ALWAYS), linux "fp" "asimd", windows 19;
        PACA "paca" "pauth", Incidental, one(HWCAP, 30, since(5, 0)), apple "PAuth", decoded "PAUTH";
        PACG "pacg", Incidental, one(HWCAP, 31, ALWAYS), apple "PAuth";
        PAN "pan", Invisible, Probe::NONE;
        PAUTH_LR "pauth-lr", Invisible, Probe::NONE;
        PMUV3 "pmuv3", Invisible, Probe::NONE;
        RAND "rand" "rng", Incidental, one(HWCAP2, 16, since(5, 6));
        RAS "ras", Invisible, Probe::NONE;
        RCPC "rcpc" "lrcpc", Used, one(HWCAP, 15, since(4, 12)),
            is Fast, apple "LRCPC", windows 45, decoded "RCPC";
        RCPC2 "rcpc2" "ilrcpc", Used, one(HWCAP, 26, since(4, 17)) => RCPC,
            apple "LRCPC2", decoded "RCPC2";
        RCPC3 "rcpc3" "lrcpc3", Used, one(HWCAP2, 46, since(6, 7)) => RCPC2, decoded "RCPC3";
        RDM "rdm" "asimdrdm" "rdma", Used, one(HWCAP, 12, since(4, 11)) => NEON,
            is Fast, apple "RDM", c "__ARM_FEATURE_QRDMX", decoded "RDMA";
        SB "sb", Incidental, one(HWCAP, 29, since(5, 0)), apple "SB", decoded "SB";
        SHA2 "sha2" "sha1", Used, both(HWCAP, 5, 6, ALWAYS) => NEON,
            is Crypto, linux "sha1" "sha2", apple "SHA1" "SHA256", windows 30, decoded "SHA2";
        SHA3 "sha3" "sha512", Used, both(HWCAP, 17, 21, since(4, 15)) => SHA2,
            is Crypto, linux "sha3" "sha512", apple "SHA3" "SHA512", windows 64 65, decoded "SHA3";
        SM4 "sm4" "sm3", Used, both(HWCAP, 18, 19, since(4, 15)) => NEON,
            is Crypto, linux "sm3" "sm4", decoded "SM4";
        SME "sme", Intrinsic, one(HWCAP2, 23, ALWAYS) => BF16,
            apple "SME", windows 70, decoded "SME" "SME_F64F64" "SME_I16I64";
        SME_B16B16 "sme-b16b16", Intrinsic, one(HWCAP2, 41, since(6, 3)) => SME2 SVE_B16B16,
            apple "SME_B16B16", decoded "SME_B16B16";
        SME_F16F16 "sme-f16f16", Intrinsic, one(HWCAP2, 42, since(6, 3)) => SME2,
            apple "SME_F16F16", decoded "SME_F16F16";
        SME_F64F64 "sme-f64f64", Intrinsic, one(HWCAP2, 25, ALWAYS) => SME, apple "SME_F64F64";
        SME_F8F16 "sme-f8f16", Intrinsic, one(HWCAP2, 58, ALWAYS) => SME_F8F32, decoded "SME_F8F16";
        SME_F8F32 "sme-f8f32", Intrinsic, one(HWCAP2, 59, ALWAYS) => FP8 SME2, decoded "SME_F8F32";
        SME_FA64 "sme-fa64", Intrinsic, one(HWCAP2, 30, ALWAYS) => SME SVE2;
        SME_I16I64 "sme-i16i64", Intrinsic, one(HWCAP2, 24, ALWAYS) => SME, apple "SME_I16I64";
        SME_LUTV2 "sme-lutv2", Intrinsic, one(HWCAP2, 57, since(6, 9)),
            decoded "LUTV2_SME2" "LUTV2_SME2P1";
        SME2 "sme2", Intrinsic, one(HWCAP2, 37, ALWAYS) => SME,
            apple "SME2", windows 71, decoded "SME2" "SME2_F64F64" "SME2_I16I64";
        SME2P1 "sme2p1", Intrinsic, one(HWCAP2, 38, ALWAYS) => SME2, apple "SME2p1", decoded "SME2P1";
        SPE "spe" "profile", Invisible, Probe::NONE;
        SSBS "ssbs", Incidental, one(HWCAP, 28, since(4, 20)), apple "SSBS";
        SSVE_FP8DOT2 "ssve-fp8dot2" "smesf8dp2", Intrinsic, one(HWCAP2, 62, ALWAYS) => SSVE_FP8DOT4;
        SSVE_FP8DOT4 "ssve-fp8dot4" "smesf8dp4", Intrinsic, one(HWCAP2, 61, ALWAYS) => SSVE_FP8FMA;
        SSVE_FP8FMA "ssve-fp8fma" "smesf8fma", Intrinsic, one(HWCAP2, 60, ALWAYS) => FP8 SME2;
        SVE "sve", Used, one(HWCAP, 22, ALWAYS) => NEON,
            is Fast, apple "SVE", windows 46, decoded "SVE" "BFLOAT16_SVE" "I8MM_SVE";
        SVE_B16B16 "sve-b16b16", Intrinsic, one(HWCAP2, 45, since(6, 7)) => BF16,
            windows 54, decoded "SVE_B16B16_SVE2" "SVE_B16B16_SME2";
        SVE2 "sve2", Used, one(HWCAP2, 1, since(5, 2)) => SVE, is Fast, windows 47, decoded "SVE2";
        SVE2_AES "sve2-aes" "sveaes" "svepmull", Used, both(HWCAP2, 2, 3, since(5, 2)) => AES SVE2,
            is Crypto, linux "sveaes" "svepmull", windows 49 50, decoded "SVE2AES";
        SVE2_BITPERM "sve2-bitperm" "svebitperm", Intrinsic, one(HWCAP2, 4, since(5, 2)) => SVE2,
            windows 51, decoded "SVE2BITPERM";
        SVE2_SHA3 "sve2-sha3" "svesha3", Used, one(HWCAP2, 5, since(5, 2)) => SHA3 SVE2,
            is Crypto, windows 55, decoded "SVE2SHA3";
        SVE2_SM4 "sve2-sm4" "svesm4", Used, one(HWCAP2, 6, since(5, 2)) => SM4 SVE2,
            is Crypto, windows 56, decoded "SVE2SM4";
        SVE2P1 "sve2p1", Used, one(HWCAP2, 36, since(6, 2)) => SVE2,
            windows 48, decoded "SVE2P1" "SVE2P1_SME" "SVE2P1_SME2" "SVE2P1_SME2P1";
        TME "tme", Invisible, Probe::NONE, decoded "TME";
        VH "vh", Invisible, Probe::NONE;
        WFXT "wfxt", Incidental, one(HWCAP2, 31, since(5, 19)), is Marker, apple "WFxT", decoded "WFXT";
    }
    // What LLVM enables for each version, which is more than rustc lists for `+v8.Na`.
    levels {
        V8_0 "armv8-a" "armv8.0-a" = NEON;
        V8_1 "armv8.1-a" "v8.1a" = V8_0 CRC LOR LSE PAN RDM VH;
        V8_2 "armv8.2-a" "v8.2a" = V8_1 DPB RAS;
        V8_3 "armv8.3-a" "v8.3a" = V8_2 FCMA JSCONV PACA PACG RCPC;
        V8_4 "armv8.4-a" "v8.4a" = V8_3 DIT DOTPROD FLAGM LSE2 RCPC2;
        V8_5 "armv8.5-a" "v8.5a" = V8_4 BTI DPB2 FLAGM2 FRINTTS SB SSBS;
        V8_6 "armv8.6-a" "v8.6a" = V8_5 BF16 ECV I8MM;
        V8_7 "armv8.7-a" "v8.7a" = V8_6 WFXT;
        V8_8 "armv8.8-a" "v8.8a" = V8_7 HBC MOPS;
        V8_9 "armv8.9-a" "v8.9a" = V8_8 CSSC;
        V9_0 "armv9-a" "armv9.0-a" "v9a" = V8_5 FP16 SVE SVE2;
        V9_1 "armv9.1-a" "v9.1a" = V9_0 V8_6;
        V9_2 "armv9.2-a" "v9.2a" = V9_0 V8_7;
        V9_3 "armv9.3-a" "v9.3a" = V9_0 V8_8;
        V9_4 "armv9.4-a" "v9.4a" = V9_0 V8_9;
        V9_5 "armv9.5-a" "v9.5a" = V9_4 FAMINMAX LUT;
    }
}
