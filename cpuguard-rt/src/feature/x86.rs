//! x86 and x86-64. Bits follow Intel's SDM (volume 2A, CPUID) and AMD's APM (volume 3, appendix E).

use super::probe::{EAX, EBX, ECX, EDX, Leaf::*, Probe, State::*, bit};
use super::table::table;

table! {
    features {
        ADX "adx", Used, bit(Structured, EBX, 19, Any);
        AES "aes" "aesni", Used, bit(Basic, ECX, 25, Any) => SSE2;
        AMX_AVX512 "amx-avx512", Incidental, bit(Tiles, EAX, 7, Amx) => AMX_TILE, is OnRequest Unlisted;
        AMX_BF16 "amx-bf16", Incidental, bit(Structured, EDX, 22, Amx) => AMX_TILE, is OnRequest;
        AMX_COMPLEX "amx-complex", Incidental, bit(Structured1, EDX, 8, Amx) => AMX_TILE,
            is OnRequest Unlisted;
        AMX_FP16 "amx-fp16", Incidental, bit(Structured1, EAX, 21, Amx) => AMX_TILE,
            is OnRequest Unlisted;
        AMX_FP8 "amx-fp8", Incidental, bit(Tiles, EAX, 4, Amx) => AMX_TILE, is OnRequest Unlisted;
        AMX_INT8 "amx-int8", Incidental, bit(Structured, EDX, 25, Amx) => AMX_TILE, is OnRequest;
        AMX_MOVRS "amx-movrs", Incidental, bit(Tiles, EAX, 8, Amx) => AMX_TILE, is OnRequest Unlisted;
        AMX_TF32 "amx-tf32", Incidental, bit(Tiles, EAX, 6, Amx) => AMX_TILE, is OnRequest Unlisted;
        AMX_TILE "amx-tile", Incidental, bit(Structured, EDX, 24, Amx), is IntelOnly OnRequest;
        AMX_TRANSPOSE "amx-transpose", Incidental, bit(Tiles, EAX, 5, Amx) => AMX_TILE,
            is OnRequest Unlisted;
        APXF "apxf" "apx", Used, bit(Structured1, EDX, 21, Apx), is LongModeOnly Unlisted;
        AVX "avx" "avx1.0", Used, bit(Basic, ECX, 28, Avx) => SSE4_2, is Fast;
        // The detector turns the AVX10 version number into one bit per version.
        AVX10_1 "avx10.1", Used, bit(Avx10, EBX, 1, Avx512) => AVX512BF16 AVX512BITALG AVX512CD
            AVX512DQ AVX512FP16 AVX512IFMA AVX512VBMI AVX512VBMI2 AVX512VL AVX512VNNI AVX512VPOPCNTDQ,
            is Unlisted;
        AVX10_2 "avx10.2", Used, bit(Avx10, EBX, 2, Avx512) => AVX10_1, is Unlisted;
        AVX2 "avx2", Used, bit(Structured, EBX, 5, Avx) => AVX, is Fast;
        AVX512BF16 "avx512bf16", Used, bit(Structured1, EAX, 5, Avx512) => AVX512BW, is Fast;
        AVX512BITALG "avx512bitalg", Used, bit(Structured, ECX, 12, Avx512) => AVX512BW;
        AVX512BW "avx512bw", Used, bit(Structured, EBX, 30, Avx512) => AVX512F, is Fast;
        AVX512CD "avx512cd", Used, bit(Structured, EBX, 28, Avx512) => AVX512F, is Fast;
        AVX512DQ "avx512dq", Used, bit(Structured, EBX, 17, Avx512) => AVX512F, is Fast;
        AVX512F "avx512f", Used, bit(Structured, EBX, 16, Avx512) => AVX2 F16C FMA, is Fast;
        AVX512FP16 "avx512fp16", Used, bit(Structured, EDX, 23, Avx512) => AVX512BW, is Fast;
        AVX512IFMA "avx512ifma", Used, bit(Structured, EBX, 21, Avx512) => AVX512F;
        AVX512VBMI "avx512vbmi", Used, bit(Structured, ECX, 1, Avx512) => AVX512BW, is Fast;
        AVX512VBMI2 "avx512vbmi2", Used, bit(Structured, ECX, 6, Avx512) => AVX512BW, is Fast;
        AVX512VL "avx512vl", Used, bit(Structured, EBX, 31, Avx512) => AVX512F, is Fast;
        AVX512VNNI "avx512vnni", Used, bit(Structured, ECX, 11, Avx512) => AVX512F, is Fast;
        AVX512VP2INTERSECT "avx512vp2intersect", Incidental, bit(Structured, EDX, 8, Avx512) => AVX512F;
        AVX512VPOPCNTDQ "avx512vpopcntdq", Used, bit(Structured, ECX, 14, Avx512) => AVX512F, is Fast;
        AVXIFMA "avxifma", Used, bit(Structured1, EAX, 23, Avx) => AVX2, is Unlisted;
        AVXNECONVERT "avxneconvert", Used, bit(Structured1, EDX, 5, Avx) => AVX2, is Unlisted;
        AVXVNNI "avxvnni", Used, bit(Structured1, EAX, 4, Avx) => AVX2, is Fast;
        AVXVNNIINT16 "avxvnniint16", Used, bit(Structured1, EDX, 10, Avx) => AVX2, is Unlisted;
        AVXVNNIINT8 "avxvnniint8", Used, bit(Structured1, EDX, 4, Avx) => AVX2, is Unlisted;
        BMI1 "bmi1" "bmi", Used, bit(Structured, EBX, 3, Any), is Fast;
        BMI2 "bmi2", Used, bit(Structured, EBX, 8, Any), is Fast;
        CLFLUSHOPT "clflushopt", Incidental, bit(Structured, EBX, 23, Any);
        CMPXCHG16B "cmpxchg16b" "cx16", Used, bit(Basic, ECX, 13, Any),
            is LongModeOnly, c "__GCC_HAVE_SYNC_COMPARE_AND_SWAP_16";
        ERMSB "ermsb" "erms", Invisible, bit(Structured, EBX, 9, Any);
        F16C "f16c", Used, bit(Basic, ECX, 29, Avx) => AVX, is Fast;
        FMA "fma" "fma3", Used, bit(Basic, ECX, 12, Avx) => AVX, is Fast;
        FMA4 "fma4", Used, bit(Extended, ECX, 16, Avx) => AVX SSE4A, is AmdOnly;
        FXSR "fxsr", Used, bit(Basic, EDX, 24, Any);
        GFNI "gfni", Used, bit(Structured, ECX, 8, Any) => SSE2;
        KL "kl", Incidental, bit(KeyLocker, EBX, 0, Any) => SSE2, is IntelOnly Unlisted;
        LAHFSAHF "lahfsahf" "lahf_lm" "lahf" "sahf", Used, bit(Extended, ECX, 0, Any), is LongModeOnly;
        LZCNT "lzcnt" "abm", Used, bit(Extended, ECX, 5, Any), is Fast;
        MOVBE "movbe", Used, bit(Basic, ECX, 22, Any), is Fast;
        MOVRS "movrs", Incidental, bit(Structured1, EAX, 31, Any), is Unlisted;
        PCLMULQDQ "pclmulqdq" "pclmul", Used, bit(Basic, ECX, 1, Any) => SSE2;
        POPCNT "popcnt", Used, bit(Basic, ECX, 23, Any), is Fast;
        PRFCHW "prfchw" "3dnowprefetch" "prefetchw", Incidental, bit(Extended, ECX, 8, Any);
        RDRAND "rdrand" "rdrnd", Incidental, bit(Basic, ECX, 30, Any);
        RDSEED "rdseed", Incidental, bit(Structured, EBX, 18, Any);
        RTM "rtm", Incidental, bit(Structured, EBX, 11, Any), is IntelOnly;
        SHA "sha" "sha_ni", Used, bit(Structured, EBX, 29, Any) => SSE2;
        SHA512 "sha512", Used, bit(Structured1, EAX, 0, Avx) => AVX2, is Unlisted;
        SM3 "sm3", Used, bit(Structured1, EAX, 1, Avx) => AVX, is Unlisted;
        SM4 "sm4", Used, bit(Structured1, EAX, 2, Avx) => AVX2, is Unlisted;
        SSE "sse", Used, bit(Basic, EDX, 25, Any), is Fast;
        SSE2 "sse2", Used, bit(Basic, EDX, 26, Any) => SSE, is Fast;
        SSE3 "sse3" "pni", Used, bit(Basic, ECX, 0, Any) => SSE2, is Fast;
        SSE4_1 "sse4.1", Used, bit(Basic, ECX, 19, Any) => SSSE3, is Fast;
        SSE4_2 "sse4.2", Used, bit(Basic, ECX, 20, Any) => SSE4_1, is Fast;
        SSE4A "sse4a", Used, bit(Extended, ECX, 6, Any) => SSE3, is AmdOnly;
        SSSE3 "ssse3", Used, bit(Basic, ECX, 9, Any) => SSE3, is Fast;
        TBM "tbm", Used, bit(Extended, ECX, 21, Any), is AmdOnly;
        VAES "vaes", Used, bit(Structured, ECX, 9, Avx) => AES AVX2;
        VPCLMULQDQ "vpclmulqdq", Used, bit(Structured, ECX, 10, Avx) => AVX PCLMULQDQ;
        WIDEKL "widekl", Incidental, bit(KeyLocker, EBX, 2, Any) => KL, is Unlisted;
        X87 "x87" "fpu", Invisible, bit(Basic, EDX, 0, Any);
        XOP "xop", Used, bit(Extended, ECX, 11, Avx) => FMA4, is AmdOnly;
        XSAVE "xsave", Used, bit(Basic, ECX, 26, Xsave);
        XSAVEC "xsavec", Incidental, bit(SavedState, EAX, 1, Xsave) => XSAVE;
        XSAVEOPT "xsaveopt", Incidental, bit(SavedState, EAX, 0, Xsave) => XSAVE;
        XSAVES "xsaves", Invisible, Probe::NONE => XSAVE;
    }
    levels {
        V1 "x86-64" "x86-64-v1" = FXSR SSE SSE2;
        V2 "x86-64-v2" = V1 CMPXCHG16B LAHFSAHF POPCNT SSE3 SSSE3 SSE4_1 SSE4_2;
        V3 "x86-64-v3" = V2 AVX AVX2 BMI1 BMI2 F16C FMA LZCNT MOVBE XSAVE;
        V4 "x86-64-v4" = V3 AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL;
    }
}

pub const AMD_ONLY: Set = rows_with(Quality::AmdOnly as u16, TRAITS);
pub const INTEL_ONLY: Set = rows_with(Quality::IntelOnly as u16, TRAITS);
pub const LONG_MODE_ONLY: Set = rows_with(Quality::LongModeOnly as u16, TRAITS);
pub const ON_REQUEST: Set = rows_with(Quality::OnRequest as u16, TRAITS);
pub const UNLISTED: Set = rows_with(Quality::Unlisted as u16, TRAITS);
