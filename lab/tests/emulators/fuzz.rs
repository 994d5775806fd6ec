//! Damaged binaries of each format, through the audit in this process, where overflow panics too.

use cpuguard_lab::Project;
use cpuguard_lab::Run;
use cpuguard_lab::tools::{AARCH64, MINGW, llvm};

/// `CPUGUARD_FUZZ_ROUNDS` asks for a longer run.
#[test]
fn no_damage_makes_the_readers_panic() {
    let rounds = std::env::var("CPUGUARD_FUZZ_ROUNDS").map_or(40, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(8);
    for (target, cpu) in [
        ("x86_64-unknown-linux-gnu", "haswell"),
        (AARCH64, "neoverse-n1"),
        (MINGW, "haswell"),
        ("x86_64-apple-darwin", "haswell"),
    ] {
        let main =
            "#[cpuguard::main] fn main() { std::process::exit(cpuguard::has!(\"aes\").into()) }";
        let project = Project::new("fuzzed")
            .target(target)
            .cpu(cpu)
            .main(main)
            .env("CARGO_PROFILE_RELEASE_LTO", "fat");
        let program = project.build();
        llvm("strip").arg(&program).run().succeeds();
        let (clean, mut codes) = (std::fs::read(&program).unwrap(), Vec::new());
        for _ in 0..rounds {
            let mut bytes = clean.clone();
            for _ in 0..random.usize(1..60) {
                // Headers and tables lie at the two ends.
                let near = random.usize(..4000);
                let at = [
                    near,
                    bytes.len() - 9 - near,
                    random.usize(..bytes.len() - 8),
                    random.usize(..bytes.len() - 8),
                ][random.usize(..4)];
                let (value, width) =
                    ([0, u64::MAX, random.u64(..)][random.usize(..3)], 1 << random.usize(..4));
                bytes[at..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
            }
            std::fs::write(&program, bytes).unwrap();
            codes.push(cargo_cpuguard::cli::answer([
                "audit".as_ref(),
                "--details".as_ref(),
                "--baseline=aes".as_ref(),
                program.as_os_str(),
            ]));
        }
        assert!(codes.contains(&2) && codes.iter().any(|&code| code < 2), "{target}: {codes:?}");
    }
}
