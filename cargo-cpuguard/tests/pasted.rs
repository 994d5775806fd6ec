//! Texts as people paste them.

use cargo_cpuguard::pasted::{parse, read};
use cpuguard_rt::Arch;
use cpuguard_rt::feature::{aarch64, x86};

const FLAGS: &str = "fpu vme cx8 fxsr sse sse2 ht lm pni pclmulqdq ssse3 fma cx16 sse4_1 sse4_2 movbe popcnt aes xsave avx f16c \
    hypervisor lahf_lm abm 3dnowprefetch bmi1 avx2 bmi2 avx512f avx512dq avx512cd sha_ni avx512bw avx512vl avx512_vnni vaes";

fn lscpu(label: &str, flags: &str) -> String {
    format!(
        "Architecture:  x86_64\nVendor ID:  GenuineIntel\n  Model name:  Intel(R) Xeon(R) CPU\n    {label}:  {flags}\n\
         Virtualization features:\n  Hypervisor vendor:  KVM\n  Gather data sampling:  Mitigation; AVX disabled, no microcode\n"
    )
}

#[test]
fn any_wrapping_label_and_decoration_gives_the_same_machine() {
    let (arch, clean) = parse(&lscpu("Flags", FLAGS)).unwrap();
    assert_eq!(
        (arch, clean.brand.bytes(), clean.hypervisor_name()),
        (Arch::X86_64, &b"Intel(R) Xeon(R) CPU"[..], Some(&b"KVM"[..]))
    );
    assert!(
        clean.present.contains(x86::V4 | x86::SHA | x86::AVX512VNNI)
            && clean.absent.contains(x86::ADX | x86::AMX_FP16)
    );
    assert!(
        !(clean.present | clean.absent).meets(x86::APXF | x86::SHA512),
        "Linux does not list these"
    );
    for width in 20..120 {
        let wrapped = Vec::from_iter(
            FLAGS.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap()),
        )
        .join("\n          ");
        for label in ["Flags", "Markierungen", "标记"] {
            let text = format!(
                "It crashes here:\n```console\nme@box:~$ lscpu | grep -v adx\n{}```\nThanks, adx",
                lscpu(label, &wrapped)
            );
            assert_eq!(parse(&text.replace('\n', "\r\n")).unwrap().1, clean, "{text}");
        }
    }
    assert_eq!(parse(FLAGS).unwrap().1.present, clean.present);
}

#[test]
fn utf16_from_powershell() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        Vec::from_iter(format!("\u{feff}{FLAGS}\r\n").encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    assert_eq!(read(file.path()).unwrap(), parse(FLAGS).unwrap());
}

#[test]
fn only_what_every_cpu_has_counts() {
    let text = "Features : fp asimd crc32 atomics fphp asimdhp cpuid\n\nFeatures : fp asimd crc32 cpuid\nCPU part : 0xd05\n";
    let (arch, machine) = parse(text).unwrap();
    assert_eq!((arch, machine.present), (Arch::Aarch64, aarch64::NEON | aarch64::CRC));
}

#[test]
fn a_text_without_flags_is_an_error() {
    for text in [
        "",
        "Illegal instruction (core dumped)",
        "Architecture: x86_64\nGather data sampling: Mitigation; AVX disabled",
    ] {
        assert!(parse(text).unwrap_err().to_string().contains("no CPU flags"), "{text}");
    }
}

#[test]
fn shuffled_pieces_never_panic() {
    let pieces = [
        "\n",
        "\r",
        ":",
        " ",
        "：",
        "rv64",
        "gc_zba",
        "POWER",
        "9",
        "avx",
        "2",
        "asimd",
        "é",
        "hw.optional.arm64",
        "1",
        "machdep.cpu.features",
        "0x00000001 0x00: eax=0xffffffff ebx=0x0 ecx=0xffffffff edx=0x0",
        "0x",
        "eax=",
        "$",
        "```",
        "\u{feff}",
    ];
    let mut random = fastrand::Rng::with_seed(6);
    let machines = (0..3000).filter(|_| {
        parse(&String::from_iter((0..12).map(|_| random.choice(pieces).unwrap()))).is_ok()
    });
    assert!(machines.count() > 100);
}

#[test]
fn what_stands_around_the_flags_adds_none() {
    let flags = "Flags: fpu fxsr sse sse2 pni lm\n";
    let refusal = "app cannot run on this CPU.\n  missing:   avx avx2 bmi1 bmi2 f16c fma lzcnt movbe xsave\n  built for: x86-64-v3\n";
    for text in [
        format!("{refusal}{flags}"),
        format!("{flags}So I guess no avx2 or fma here"),
        format!("{flags}is it the avx2 thing"),
    ] {
        assert_eq!(parse(&text).unwrap(), parse(flags).unwrap(), "{text}");
    }
    assert_eq!(parse("cpuid level : 10\nflags : fpu fxsr sse sse2\n").unwrap().0, Arch::X86);
    assert_eq!(parse("cpu : Power11 (architected)\n").unwrap().0, Arch::Powerpc64);
    assert!(
        parse("Features : fp asimd atomics\nFeatures : fp asimd\n")
            .unwrap()
            .1
            .absent
            .meets(aarch64::LSE)
    );
}
