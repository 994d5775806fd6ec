//! Feature queries and settings. Each is fixed once per process, so each case has a process of its own.
#![cfg(target_arch = "x86_64")]

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use cpuguard::{Features, has};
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
                ("has", _) => print!("{} {} {}; ", has!("sse2"), has!("sse4.1", "popcnt"), has!("avx")),
                ("isa", _) => print!("{} {:?} {:?}; ", host().isa(), host().vector_bytes(), host().level()),
                ("unused", kernels) => print!("{}; ", unused(kernels.parse().unwrap()).map_or("none".into(), |hint| hint.to_string())),
                _ => std::thread::scope(|scope| {
                    let racers = ["sse41", "x86-64"].repeat(8).into_iter().map(|cap| scope.spawn(move || (set_max_isa(cap).is_ok(), has!("sse4.1"))));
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

fn ask(words: &str) -> Command {
    let mut command = Command::new(&*PROGRAM);
    command.args(words.split(' ')).env("CPUGUARD_SIMULATE", "x86-64-v2");
    command
}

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
    assert_eq!(((set("FMA4, avx") | set("x86-64")) - set("sse+fxsr")).to_string(), "avx fma4 sse2");
    assert_eq!(Vec::from_iter((set("x86-64-v3") & set("avx2,adx")).names()), ["avx2"]);
    assert!("avx22".parse::<Features>().unwrap_err().to_string().ends_with("did you mean `avx2`?"));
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
    ask("cap=all has").env("CPUGUARD_MAX_ISA", "x86-64").run().prints("Ok(()); true true false;");
    ask("has")
        .env("CPUGUARD_MAX_ISA", "avx3")
        .run()
        .succeeds()
        .says("true true")
        .says("CPUGUARD_MAX_ISA is disregarded: unknown name \"avx3\"");
}

#[test]
fn settings_are_fixed_at_first_use() {
    ask("unused cap=avx512_cor cap=avx2 cap=avx")
        .run()
        .says("the nearest is `avx512_core`); Ok(()); Err(the ISA cap has already been set)");
    ask("has cap=avx2").run().says("Err(the ISA cap was fixed by its first use");
    ask("prefer prefers prefer")
        .run()
        .prints("Ok(()); true; Err(the 256-bit hint has already been set);");
    ask("prefers prefer").run().says("false; Err(the 256-bit hint was fixed by its first use");
    ask("race").run().prints("1 true");
}

#[test]
fn the_hint_names_what_would_help_and_the_flag() {
    let hint = "This build uses sse3 sse4.1 ssse3 only in kernels that it chooses at run time. This CPU has popcnt sse4.2, \
        which this build does not use. It may be faster if it is rebuilt with -Ctarget-cpu=x86-64-v2.";
    ask("unused").env("CPUGUARD_SIMULATE", "x86-64+aes+cmpxchg16b+rdrand").run().prints("none;");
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

#[test]
fn nothing_is_zero() {
    let (host, start) = (cpuguard::host(), cpuguard::timestamp());
    assert!((1..=std::thread::available_parallelism().unwrap().get()).contains(&host.threads()));
    assert!((0..9).all(|level| host.cache_per_core(level) != Some(0)
        && host.cache_per_core_or_default(level) >= 1024));
    assert!(
        host.vendor().is_some()
            && host.cores() >= Some(host.threads())
            && cpuguard::timestamp() > start
    );
}
