//! What is known of other files' symbols by their names.

use crate::binary::image::Image;

/// Parts of the names, in lower case and without underscores, of other libraries' CPU queries.
const PROBE_IMPORTS: [&str; 20] = [
    "hasavx",
    "hassse",
    "hasneon",
    "processorfeature",
    "chosentarget",
    "cpuid",
    "cpuinfo",
    "cpuflags",
    "cpufeature",
    "cpucap",
    "cpuha",
    "cpusupport",
    "elfauxinfo",
    "xstatefeatures",
    "hardwaresupport",
    "orctarget",
    "rtldglobalro",
    "simdlevel",
    "stddetect",
    "supportedtargets",
];
const PROBE_STRINGS: [&str; 4] =
    ["hw.optional.", "machdep.cpu.", "/proc/cpuinfo", "/proc/self/auxv"];
const NEVER_RETURN: [&str; 22] = [
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "pthread_exit",
    "err",
    "errx",
    "verr",
    "verrx",
    "siglongjmp",
    "__longjmp_chk",
    "__assert_fail",
    "__assert_rtn",
    "__stack_chk_fail",
    "_Unwind_Resume",
    "__cxa_throw",
    "__cxa_rethrow",
    "_ZSt9terminatev",
    "longjmp",
    "ExitProcess",
    "_CxxThrowException",
];

/// Whether a function or a variable tells about the CPU.
pub fn is_probe_import(image: &Image, name: &[u8]) -> bool {
    let plain =
        String::from_utf8_lossy(&name[..name.len().min(256)]).to_lowercase().replace('_', "");
    PROBE_IMPORTS.iter().any(|part| plain.contains(part))
        || plain == "getauxval" && !image.arch.is_x86()
}

/// Arm systems tell of their features under these names. On x86 they are read for other reasons.
pub fn is_probe_string(image: &Image, address: u64) -> bool {
    !image.arch.is_x86() && {
        let text = image.bytes(address);
        PROBE_STRINGS.iter().any(|name| text.starts_with(name.as_bytes()))
    }
}

pub fn never_returns(name: &[u8]) -> bool {
    NEVER_RETURN.iter().any(|known| known.as_bytes() == name)
        || name.starts_with(b"_ZSt") && name.windows(8).any(|part| part == b"__throw_")
}

pub fn sets_handler(name: &[u8]) -> bool {
    [&b"signal"[..], b"sigaction", b"__sysv_signal"].contains(&name)
}
