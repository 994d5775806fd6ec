//! Feature queries and settings. Each is fixed once per process, so each case has a process of its own.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use cpuguard::{ErrorKind, Features, Isa, has};
use cpuguard_lab::tools::own;
use cpuguard_lab::{Project, Run};

/// Does what each argument says, and prints the results.
const ASKER: &str = r#"
    use cpuguard::*;
    fn main() {
        for word in std::env::args().skip(1) {
            match word.split_once('=').unwrap_or((&word, "")) {
                ("cap", cap) => print!("{:?}; ", set_max_isa(cap)),
                ("prefer", _) => print!("{:?}; ", set_prefer_256_bit(true)),
                ("prefers", _) => print!("{}; ", host().prefers_256_bit()),
                ("has", _) => print!("{} {} {}; ", has!("sse2") | has!("neon"), has!("sse4.1", "popcnt") | has!("crc", "lse"), has!("avx") | has!("dotprod")),
                ("kind", cap) => print!("{:?}; ", set_max_isa(cap).map_err(|error| error.kind())),
                ("isa", _) => print!("{} {:?} {:?}; ", host().isa(), host().vector_bytes(), host().level()),
                ("unused", kernels) => print!("{}; ", unused(kernels.parse().unwrap()).map_or("none".into(), |hint| hint.to_string())),
                _ => std::thread::scope(|scope| {
                    let racers = if cfg!(target_arch = "aarch64") { ["asimd", "sve_128"] } else { ["sse41", "x86-64"] }.repeat(8).into_iter().map(|cap| scope.spawn(move || (set_max_isa(cap).is_ok(), has!("sse4.1"))));
                    let results = Vec::from_iter(Vec::from_iter(racers).into_iter().map(|racer| racer.join().unwrap()));
                    print!("{} {}", results.iter().filter(|result| result.0).count(), results.iter().all(|result| result.1 == results[0].1));
                }),
            }
        }
    }
    guard!();"#;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    Project::new("asker")
        .manifest("[dependencies]\ncpuguard = { path = '$REPOSITORY', features = ['host'] }")
        .main(ASKER)
        .debug()
        .build()
});

const IS_ARM: bool = cfg!(target_arch = "aarch64");

fn ask(words: &str) -> Command {
    let mut command = own(&*PROGRAM);
    command
        .args(words.split(' '))
        .env("CPUGUARD_SIMULATE", if IS_ARM { "armv8.1-a" } else { "x86-64-v2" });
    command
}

#[test]
fn settings_are_fixed_at_first_use() {
    let [tier, misspelt] =
        if IS_ARM { ["sve_256", "sve_25"] } else { ["avx512_core", "avx512_cor"] };
    ask(&format!("unused cap={misspelt} cap={tier} cap=all"))
        .run()
        .says(&format!("the nearest is `{tier}`); Ok(()); Err(the ISA cap has already been set)"));
    ask("has cap=all").run().says("Err(the ISA cap was fixed by its first use");
    ask("kind=junk kind=all kind=all").run().prints("Err(UnknownName); Ok(()); Err(AlreadySet);");
    ask("has kind=all").run().says("; Err(AlreadyUsed);");
    ask("prefer prefers prefer")
        .run()
        .prints("Ok(()); true; Err(the 256-bit hint has already been set);");
    ask("prefers prefer").run().says("false; Err(the 256-bit hint was fixed by its first use");
    ask("race").run().prints("1 true");
}

#[test]
fn nothing_is_zero() {
    let (host, start) = (cpuguard::host(), cpuguard::timestamp());
    assert!((1..=std::thread::available_parallelism().unwrap().get()).contains(&host.threads()));
    assert!((0..9).all(|level| host.cache_per_core(level) != Some(0)
        && host.cache_per_core_or_default(level) >= 1024));
    assert!(host.cores() >= Some(host.threads()) && (IS_ARM || host.vendor().is_some()));
    std::thread::sleep(std::time::Duration::from_millis(1));
    assert!(cpuguard::timestamp() > start);
}

#[test]
fn generic_code_gets_each_instantiation_its_own_answer() {
    trait Kernel {
        const FEATURES: &str;
    }
    impl Kernel for u8 {
        const FEATURES: &str = if IS_ARM { "neon" } else { "sse2" };
    }
    impl Kernel for u16 {
        const FEATURES: &str = "altivec";
    }
    fn runs<K: Kernel>() -> bool {
        has!(K::FEATURES)
    }
    assert_eq!([runs::<u8>(), runs::<u16>(), runs::<u8>()], [true, false, true]);
}

#[test]
fn a_tier_parses_from_its_names() {
    for isa in [Isa::Sse41, Isa::Avx2Vnni2, Isa::Avx10_2Amx2, Isa::Sve256, Isa::Generic] {
        assert_eq!(isa.to_string().parse(), Ok(isa));
    }
    assert_eq!(" AVX10_1_512\n".parse(), Ok(Isa::Avx512CoreFp16));
    for (text, nearest) in [("avx512_cor", "avx512_core"), ("", "avx")] {
        let error = text.parse::<Isa>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnknownName);
        assert_eq!(error.to_string(), format!("`{text}` is no tier; the nearest is `{nearest}`"));
    }
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::*;

    #[test]
    fn has_agrees_with_std() {
        macro_rules! compare {
        ($($name:tt)*) => { $(for _ in 0..2 { assert_eq!(has!($name), is_x86_feature_detected!($name), $name); })* };
    }
        compare!("sse2" "sse4.2" "avx2" "fma" "bmi2" "lzcnt" "adx" "sha" "gfni" "vaes" "avx512f" "avx512vnni" "avxvnni" "tbm");
        assert!(!has!("neon") && !has!("sse2", "sve") && !has!("xsaves") && has!("X86-64"));
        assert_eq!(
            has!("avx2+fma", "bmi1"),
            Features::usable().contains("avx2 fma bmi1".parse().unwrap())
        );
        assert_eq!(cpuguard::request_amx(), has!("amx-tile"));
    }

    #[test]
    fn sets_parse_combine_and_list() {
        let set = |text: &str| text.parse::<Features>().unwrap();
        assert_eq!(
            ((set("FMA4, avx") | set("x86-64")) - set("sse+fxsr")).to_string(),
            "avx fma4 sse2"
        );
        assert_eq!(Vec::from_iter((set("x86-64-v3") & set("avx2,adx")).names()), ["avx2"]);
        assert!(
            "avx22".parse::<Features>().unwrap_err().to_string().ends_with("did you mean `avx2`?")
        );
    }

    #[test]
    fn the_cap_hides_tiers_and_raises_nothing() {
        let v2 = "true true false; sse41 Some(16) Some(\"x86-64-v2\");";
        ask("has isa").env("CPUGUARD_IGNORE", "all").run().prints(v2);
        ask("has isa").env("CPUGUARD_MAX_ISA", "AVX512_CORE_AMX").run().prints(v2);
        ask("has isa")
            .env("CPUGUARD_MAX_ISA", "SSE41")
            .env_remove("CPUGUARD_SIMULATE")
            .run()
            .prints(v2);
        ask("has isa")
            .env("CPUGUARD_MAX_ISA", "x86-64")
            .run()
            .prints("true false false; generic None Some(\"x86-64\");");
        ask("cap=all has")
            .env("CPUGUARD_MAX_ISA", "x86-64")
            .run()
            .prints("Ok(()); true true false;");
        ask("has")
            .env("CPUGUARD_MAX_ISA", "avx3")
            .run()
            .succeeds()
            .says("true true")
            .says("CPUGUARD_MAX_ISA is disregarded: unknown name \"avx3\"");
    }

    #[test]
    fn the_hint_names_what_would_help_and_the_flag() {
        let hint = "This build uses sse3 sse4.1 ssse3 only in kernels that it chooses at run time. This CPU has popcnt sse4.2, \
        which this build does not use. It may be faster if it is rebuilt with -Ctarget-cpu=x86-64-v2.";
        ask("unused")
            .env("CPUGUARD_SIMULATE", "x86-64+aes+cmpxchg16b+rdrand")
            .run()
            .prints("none;");
        if cfg!(target_os = "linux") {
            ask("unused=sse3,ssse3,sse4.1").run().prints(&format!("{hint};"));
            let guard = r#"cpuguard::guard!(hint_unused, dispatched(x86_64 = "sse4.1"));"#;
            let program = Project::new("hinted")
                .main(&format!(
                    "{guard} {guard} fn main() {{ cpuguard::set_max_isa(\"avx\").unwrap() }}"
                ))
                .build();
            assert_eq!(
                Command::new(program).env("CPUGUARD_SIMULATE", "x86-64-v2").run().succeeds().stderr,
                format!("hinted: {hint}\n")
            );
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod aarch64 {
    use super::*;

    #[test]
    fn has_agrees_with_std() {
        macro_rules! compare {
            ($($name:tt)*) => { $(for _ in 0..2 { assert_eq!(has!($name), std::arch::is_aarch64_feature_detected!($name), $name); })* };
        }
        compare!("neon" "crc" "aes" "sha2" "lse" "rdm" "dotprod" "sve" "sve2");
        assert!(!has!("avx2") && !has!("neon", "sse2") && !has!("pan") && has!("ARMv8-A"));
        assert_eq!(has!("lse+crc"), Features::usable().contains("crc atomics".parse().unwrap()));
        assert!(!cpuguard::request_amx());
    }

    #[test]
    fn sets_parse_combine_and_list() {
        let set = |text: &str| text.parse::<Features>().unwrap();
        assert_eq!(((set("SVE, atomics") | set("armv8-a")) - set("sve")).to_string(), "lse neon");
        assert_eq!(Vec::from_iter((set("armv8.1-a") & set("rdm,sve")).names()), ["rdm"]);
        let error = "dotprd".parse::<Features>().unwrap_err();
        assert!(error.to_string().ends_with("did you mean `dotprod`?"));
    }

    #[test]
    fn the_cap_raises_nothing() {
        let simulated = "true true false; asimd Some(16) Some(\"armv8.1-a\");";
        ask("has isa").env("CPUGUARD_IGNORE", "all").run().prints(simulated);
        ask("has isa").env("CPUGUARD_MAX_ISA", "SVE_512").run().prints(simulated);
        let misspelt = ask("has").env("CPUGUARD_MAX_ISA", "sve3").run();
        misspelt.says("true true").says("CPUGUARD_MAX_ISA is disregarded: unknown name \"sve3\"");
    }

    #[test]
    fn the_hint_names_what_would_help_and_the_flag() {
        ask("unused").env("CPUGUARD_SIMULATE", "armv8-a+aes+crc").run().prints("none;");
        // Apple's targets already have these.
        ask("unused=rdm").run().prints(match cfg!(target_vendor = "apple") {
            true => "none;",
            false => "This build uses rdm only in kernels that it chooses at run time. This CPU has lse, \
                which this build does not use. It may be faster if it is rebuilt with -Ctarget-feature=+lse,+rdm.;",
        });
    }
}
