//! Joins all that is known at compile time into one requirement and its record.

use super::options::Options;
use super::record::{FORMAT, MAGIC, write_field};
use super::sets::Requirement;
use crate::feature::{Arch, FeatureList, Set, x86};
use crate::text::{Text, same, until};

/// Keeps every refusal within the room that there is for it.
const LONGEST_RECORD: usize = 6144;

/// What `cpuguard-build` found out about the compiler's flags.
#[derive(Clone, Copy)]
pub struct BuildFlags {
    pub arch: Arch,
    pub target: &'static str,
    /// The value of `-Ctarget-cpu`, if any, or the name that `native` stood for.
    pub cpu: &'static str,
    pub native: bool,
    /// What the target triple guarantees.
    pub given: Set,
    pub enabled: Set,
    /// Those of `enabled` that a flag names, as opposed to those that a CPU name brings in.
    pub named: Set,
}

/// One use of a guard macro, with all that the compiler knows where it stands.
#[derive(Clone, Copy)]
pub struct Declaration {
    pub flags: BuildFlags,
    /// `cfg(target_feature)` where the macro stands, which shows flags that no build script sees.
    pub compiled: Set,
    /// What the package's own build script adds: its name, `=`, and features.
    pub script: Option<&'static str>,
    pub package: Option<&'static str>,
    pub binary: Option<&'static str>,
    pub version: Option<&'static str>,
    pub is_test: bool,
    /// What `cargo cpuguard build` adds to the binary's name to name the next variant.
    pub next_variant: Option<&'static str>,
    /// The Python module that the guard belongs to, if any.
    pub module: &'static str,
    pub options: Options,
}

const fn or<'a>(text: Option<&'a str>, otherwise: &'a str) -> &'a str {
    match text {
        Some(text) => text,
        None => otherwise,
    }
}

impl Declaration {
    /// Whether the compiler knows that it is building an executable.
    pub const fn in_executable(&self) -> bool {
        self.binary.is_some() || self.is_test
    }

    /// The fallback's name, in two parts.
    pub const fn fallback(&self) -> Option<[&'static str; 2]> {
        match (self.binary, self.next_variant) {
            (Some(binary), Some(suffix)) => Some([binary, suffix]),
            _ if self.options.fallback.is_empty() => None,
            _ => Some([self.options.fallback, ""]),
        }
    }

    #[track_caller]
    pub const fn requirement(&self) -> Requirement {
        let (flags, table) = (self.flags, self.flags.arch.table());
        let (mut enabled, mut named) = (flags.enabled, flags.named);
        let late = table.close(self.compiled).minus(enabled).minus(table.invisible);
        if !late.is_empty() {
            // No CPU name adds such features alone, unless `native` now means another CPU.
            let by_name = table.incidental.or(table.intrinsic).contains(late) && !flags.native;
            named = named.or(late.when(by_name));
            enabled = enabled.or(late);
            // Stable `cfg` hides this one member of x86-64-v2.
            let is_v2 = flags.arch.is_x86() && enabled.or(x86::LAHFSAHF).contains(x86::V2);
            enabled = enabled.or(x86::LAHFSAHF.when(is_v2));
        }
        let script = self.script_features();
        let external = self.options.require.select(flags.arch).or(script);
        let shared = table.enforced_for_rust(enabled, named).or(script.enforced(table));
        let required = shared.or(external.enforced(table));
        self.options.check();
        Requirement {
            required: flags.arch.beyond(flags.given, required),
            given: flags.given,
            enabled: enabled.or(external.enabled(table)),
            named,
            external: external.enforced(table),
            own: required.minus(shared),
            follows_cpu_name: late.is_empty()
                && external.levels.is_empty()
                && !flags.cpu.is_empty(),
        }
    }

    /// Cargo also sets the script's variable for programs that it runs, and so for the builds
    /// that those start. The package name keeps it out of them.
    const fn script_features(&self) -> FeatureList {
        let Some(script) = self.script else { return FeatureList::EMPTY };
        let (package, features) = until(script.as_bytes(), b'=');
        match FeatureList::parse(self.flags.arch.table(), features) {
            _ if !same(package, or(self.package, "").as_bytes()) => FeatureList::EMPTY,
            Ok(list) => list,
            Err(_) => panic!("cpuguard-build is newer than cpuguard: use one version of both"),
        }
    }

    #[track_caller]
    pub const fn record_length(&self, requirement: &Requirement) -> usize {
        let mut text = Text::new(&mut []);
        self.write_record(requirement, &mut text);
        assert!(text.length() <= LONGEST_RECORD, "the guard's texts exceed 6144 bytes in all");
        text.length()
    }

    pub const fn record<const LENGTH: usize>(&self, requirement: &Requirement) -> [u8; LENGTH] {
        let mut record = [0; LENGTH];
        self.write_record(requirement, &mut Text::new(&mut record));
        record
    }

    const fn write_record(&self, requirement: &Requirement, text: &mut Text) {
        let Declaration { flags, options, .. } = self;
        write_field(text, MAGIC, FORMAT);
        write_field(text, "program", or(self.binary, or(self.package, "This program")));
        write_field(text, "version", or(self.version, ""));
        write_field(text, "target", flags.target);
        write_field(text, "cpu", flags.cpu);
        flags.arch.table().write(requirement.required, " ", text.str("requires="));
        self.write_built_for(requirement, text.byte(0).str("built-for="));
        write_field(text.byte(0), "help", options.help);
        write_field(text, "on-missing", if options.warns() { "warn" } else { "" });
        if let Some([name, suffix]) = self.fallback() {
            text.str("fallback=").str(name).str(suffix).byte(0);
        }
        write_field(text, "module", self.module);
        let dispatched = options.dispatched.select(flags.arch).enabled(flags.arch.table());
        if !dispatched.is_empty() {
            flags.arch.table().write(dispatched, " ", text.str("dispatched="));
            text.byte(0);
        }
        text.byte(0);
    }

    const fn write_built_for(&self, requirement: &Requirement, text: &mut Text) {
        let flags = &self.flags;
        let table = flags.arch.table();
        if !requirement.follows_cpu_name {
            return table.write_as_level(requirement.enabled, requirement.required, text);
        }
        let from_cpu = match table.level(flags.cpu.as_bytes()) {
            Some(level) => level,
            None => flags.enabled.minus(flags.named),
        };
        let more = requirement.required.minus(from_cpu);
        text.str(flags.cpu).str(if more.is_empty() { "" } else { "+" });
        table.write(more, "+", text);
        text.str(if flags.native { " (target-cpu=native)" } else { "" });
    }
}
