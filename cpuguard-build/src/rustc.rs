//! Finds out which features a set of rustc flags enables.

use std::ffi::OsString;
use std::io::Write;
use std::process::{Command, Stdio};

use cpuguard_rt::feature::x86;
use cpuguard_rt::{Arch, Set};

use crate::flags::ParsedFlags;

/// What rustc lists as a target feature although no CPU can lack it.
const NOT_FEATURES: [&str; 9] = [
    "crt-static",
    "outline-atomics",
    "relax",
    "soft-float",
    "unaligned-scalar-mem",
    "unaligned-vector-mem",
    "zkne_or_zknd",
    "reserve-x18",
    "strict-align",
];

/// rustc passes these on to LLVM, which enables them, and leaves them out of `cfg`.
const LLVM_SPELLINGS: [&str; 7] = ["bmi", "cx16", "pclmul", "rdrnd", "sahf", "fp16fml", "pauth"];

/// LLVM's names for the parts of APX. Code that uses any of them needs it.
const APX_PARTS: [&str; 8] = ["ccmp", "cf", "egpr", "ndd", "nf", "ppx", "push2pop2", "zu"];

/// Holds more numbers at once than x86-64 has registers for without APX.
const MANY_REGISTERS: &str = "#![no_std] #[no_mangle] pub unsafe fn probe(at: *mut u64) {
    let mut held = [0; 20];
    for index in 0..20 { held[index] = at.read_volatile() }
    for index in 0..20 { at.write_volatile(held[index]) }
}";

pub struct Compiler {
    /// Any wrapper, then rustc.
    pub command: Vec<OsString>,
    pub target: String,
}

#[derive(Clone, Debug)]
pub struct Probed {
    pub arch: Arch,
    /// The value of `-Ctarget-cpu`, if any.
    pub cpu: String,
    /// What the target guarantees.
    pub given: Set,
    pub enabled: Set,
    /// Those of `enabled` that a flag names.
    pub named: Set,
    /// Enabled beyond the target's default, and not in the table.
    pub unknown: Vec<String>,
}

impl Compiler {
    /// The compiler that Cargo would use.
    pub fn from_environment(target: &str) -> Compiler {
        Compiler {
            command: vec![std::env::var_os("RUSTC").unwrap_or("rustc".into())],
            target: target.to_owned(),
        }
    }

    fn rustc(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(["--target", &self.target]);
        command
    }

    pub fn print(&self, what: &str, flags: &[String]) -> Result<String, String> {
        let mut command = self.rustc();
        command.args(["--print", what]).args(flags);
        // Stable rustc leaves unstable features out of the list, although it uses them.
        let output = command.env("RUSTC_BOOTSTRAP", "1").stdin(Stdio::null()).output();
        let output =
            output.map_err(|error| format!("cannot run {}: {error}", self.command[0].display()))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        match output.status.success() && !errors.contains("is not a recognized processor") {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(errors.lines().next().unwrap_or("rustc failed").to_owned()),
        }
    }

    pub fn probe(&self, flags: &[String]) -> Result<Probed, String> {
        let default = self.print("cfg", &[])?;
        let actual = if flags.is_empty() { default.clone() } else { self.print("cfg", flags)? };
        let arch = Arch::named(values(&default, "target_arch").first().unwrap_or(&""));
        let mut enabled = values(&actual, "target_feature");
        if arch == Arch::X86_64 && enabled.contains(&"avx2") && self.emits_apx(flags, &enabled) {
            enabled.push("apxf");
        }
        Ok(Probed::new(arch, &values(&default, "target_feature"), &enabled, flags))
    }

    /// rustc lists `apxf` only if all of its parts are on, and no CPU name turns them all on. So
    /// this compiles a function that needs many registers, and looks for APX's.
    fn emits_apx(&self, flags: &[String], listed: &[&str]) -> bool {
        let ParsedFlags { cpu, features, .. } = ParsedFlags::parse(flags);
        if cpu.is_empty() || x86::TABLE.level(cpu.as_bytes()).is_some() {
            return false;
        }
        let compile = || {
            let mut command = self.rustc();
            command.args(["-", "--crate-type=lib", "--emit=asm=-", "-O", "-Awarnings"]);
            command.arg(format!("-Ctarget-cpu={cpu}"));
            let turned_off = features.iter().filter(|(on, _)| !on);
            command.args(turned_off.map(|(_, name)| format!("-Ctarget-feature=-{name}")));
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
            let mut child = command.spawn().ok()?;
            child.stdin.take()?.write_all(MANY_REGISTERS.as_bytes()).ok()?;
            child.wait_with_output().ok().filter(|output| output.status.success())
        };
        // Without a standard library for the target, go by the extension that arrived with APX.
        compile().map_or(listed.contains(&"avx10.2"), |output| {
            String::from_utf8_lossy(&output.stdout).contains("r16")
        })
    }

    /// The CPU name that `native` stands for here.
    pub fn native_cpu(&self) -> Option<String> {
        let cpus = self.print("target-cpus", &[]).ok()?;
        Some(cpus.split_once("(currently ")?.1.split_once(')')?.0.to_owned())
    }
}

fn values<'a>(cfg: &'a str, key: &str) -> Vec<&'a str> {
    cfg.lines()
        .filter_map(|line| line.strip_prefix(key)?.strip_prefix("=\"")?.strip_suffix('"'))
        .collect()
}

impl Probed {
    /// `default` and `actual` are the features that rustc lists without and with `flags`.
    pub fn new(arch: Arch, default: &[&str], actual: &[&str], flags: &[String]) -> Probed {
        let (table, flags) = (arch.table(), ParsedFlags::parse(flags));
        // LLVM ignores `+AVX2`, so a looser match would require what was never enabled.
        let feature = |name: &str| {
            let exact = |set: &Set| table.names(*set).eq([name]) || LLVM_SPELLINGS.contains(&name);
            let apx = (arch == Arch::X86_64 && APX_PARTS.contains(&name)).then_some(x86::APXF);
            table.feature(name.as_bytes()).filter(exact).or(apx)
        };
        let listed =
            |names: &[&str]| names.iter().filter_map(|name| feature(name)).collect::<Set>();

        // rustc has no name for FMA4.
        let mut unlisted =
            table.close(x86::FMA4.when(arch.is_x86() && flags.cpu.starts_with("bdver")));
        let (mut named, mut turned_off) = (Set::EMPTY, Set::EMPTY);
        for (on, name) in &flags.features {
            let (single, group) =
                (feature(name).unwrap_or_default(), group(arch, name).unwrap_or_default());
            if *on {
                named |= table.close(single);
                unlisted |= group;
                turned_off = turned_off - named - group;
            } else {
                // The other parts of APX stay on.
                turned_off |= table.dependants(single).when(!APX_PARTS.contains(&name.as_str()));
                named = named - turned_off;
            }
        }

        let requested = flags.features.iter().filter(|(on, _)| *on).map(|(_, name)| name.as_str());
        let mut unknown: Vec<String> = (actual.iter().copied().chain(requested))
            .filter(|name| !default.contains(name) && !NOT_FEATURES.contains(name))
            .filter(|name| feature(name).or(group(arch, name)).is_none())
            .map(str::to_owned)
            .collect();
        unknown.sort();
        unknown.dedup();
        let enabled = (table.close(listed(actual)) | unlisted | named) - turned_off;
        Probed {
            arch,
            cpu: flags.cpu,
            given: table.close(listed(default)),
            enabled,
            named,
            unknown,
        }
    }

    /// What a machine must have, beyond what the target guarantees.
    pub fn required(&self) -> Set {
        self.arch.beyond(self.given, self.arch.table().enforced_for_rust(self.enabled, self.named))
    }
}

/// The members of a feature that stands for an architecture version, such as `v8.2a`.
fn group(arch: Arch, name: &str) -> Option<Set> {
    arch.table().level(name.as_bytes()).filter(|_| name.starts_with("v") || name.starts_with("rva"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn required(target: &str, flags: &str) -> (String, Vec<String>) {
        let compiler = Compiler::from_environment(target);
        let probed = compiler
            .probe(&flags.split_whitespace().map(str::to_owned).collect::<Vec<_>>())
            .unwrap();
        (crate::words::list(probed.arch, probed.required()), probed.unknown)
    }

    fn x86(flags: &str) -> String {
        required("x86_64-unknown-linux-gnu", flags).0
    }

    #[test]
    fn features_that_stable_cfg_hides_are_found() {
        assert_eq!(
            x86("-Ctarget-cpu=x86-64-v2"),
            "cmpxchg16b lahfsahf popcnt sse3 sse4.1 sse4.2 ssse3"
        );
        assert!(x86("-Ctarget-cpu=bdver1").contains("fma4 lahfsahf lzcnt"));
        assert!(x86("-Ctarget-cpu=bdver1").contains("xop"));
        assert!(!x86("-Ctarget-cpu=bdver1 -Ctarget-feature=-fma4").contains("fma4"));
        assert_eq!(x86("-Ctarget-feature=+apxf"), "apxf");
        assert!(x86("-Ctarget-feature=+avx10.1").starts_with("avx avx10.1 avx2 avx512bf16"));
        let power = required("powerpc64le-unknown-linux-gnu", "-Ctarget-cpu=pwr9").0;
        assert_eq!(power, "power9-altivec power9-vector");
        assert!(
            required("riscv64gc-unknown-linux-gnu", "-Ctarget-feature=+v")
                .0
                .starts_with("v zve32f")
        );
    }

    #[test]
    fn apx_is_required_wherever_rustc_emits_it() {
        for flags in ["-Ctarget-cpu=diamondrapids", "-Ctarget-feature=+ndd,+egpr,-egpr"] {
            assert!(x86(flags).contains("apxf"), "{flags}");
        }
        for flags in ["graniterapids", "znver5", "diamondrapids -Ctarget-feature=-apxf"] {
            assert!(!x86(&format!("-Ctarget-cpu={flags}")).contains("apxf"), "{flags}");
        }
    }

    #[test]
    fn a_cpu_name_does_not_require_what_only_intrinsics_use() {
        let arm = |flags| required("aarch64-unknown-linux-gnu", flags).0;
        for flags in ["-Ctarget-cpu=cortex-x3", "-Ctarget-cpu=apple-m4"] {
            let required = arm(flags);
            assert!(required.contains("i8mm"), "{required}");
            assert!(!required.contains("bf16") && !required.contains("sme"), "{required}");
        }
        assert!(arm("-Ctarget-cpu=cortex-x3 -Ctarget-feature=+bf16").contains("bf16"));
    }

    #[test]
    fn incidental_features_count_only_when_named() {
        assert!(!x86("-Ctarget-cpu=haswell").contains("rdrand"));
        assert!(x86("-Ctarget-cpu=haswell -Ctarget-feature=+rdrand").contains("rdrand"));
        let armv9 = required("aarch64-unknown-linux-gnu", "-Ctarget-feature=+v9a").0;
        assert!(
            armv9.contains("sve2") && !armv9.contains("ssbs") && !armv9.contains("paca"),
            "{armv9}"
        );
    }

    #[test]
    fn the_last_flag_wins_and_llvm_spellings_count() {
        assert_eq!(x86("-Ctarget-feature=+adx,+bmi -Ctarget-feature=-adx"), "bmi1");
        assert_eq!(x86("-Ctarget-feature=-adx,+adx"), "adx");
    }

    #[test]
    fn only_real_unknown_names_are_reported() {
        let found =
            required("x86_64-unknown-linux-gnu", "-Ctarget-feature=+crt-static,+avx9000,+ADX");
        assert_eq!(found, (String::new(), vec!["ADX".to_owned(), "avx9000".to_owned()]));
    }
}
