//! Joins all that is known at compile time into one requirement and its record.

use crate::options::Options;
use crate::record::{FORMAT, MAGIC, write_field};
use crate::table::x86;
use crate::text::{same, until};
use crate::{Arch, Needs, Set, Spec, Text};

/// What `cpuguard-build` found out about the compiler's flags.
#[derive(Clone, Copy)]
pub struct Build {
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

/// One use of a guard macro.
#[derive(Clone, Copy)]
pub struct Site {
    pub build: Build,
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
    pub options: Options,
}

/// A [`Site`] with its features worked out.
#[derive(Clone, Copy)]
pub struct Requirement {
    pub site: Site,
    pub needs: Needs,
    enabled: Set,
    /// False if other flags have made the build's CPU name misleading.
    cpu_holds: bool,
}

const fn or<'a>(text: Option<&'a str>, otherwise: &'a str) -> &'a str {
    match text {
        Some(text) => text,
        None => otherwise,
    }
}

impl Site {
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
    pub const fn resolve(self) -> Requirement {
        let (build, table) = (self.build, self.build.arch.table());
        let (mut enabled, mut named) = (build.enabled, build.named);
        let late = table.close(self.compiled).minus(enabled).minus(table.invisible);
        if !late.is_empty() {
            // No CPU name adds incidental features alone, unless `native` now means another CPU.
            let by_name = table.incidental.contains(late) && !build.native;
            named = named.or(late.when(by_name));
            enabled = enabled.or(late);
            // Stable `cfg` hides this one member of x86-64-v2.
            let is_v2 = build.arch.is_x86() && enabled.or(x86::LAHFSAHF).contains(x86::V2);
            enabled = enabled.or(x86::LAHFSAHF.when(is_v2));
        }
        let script = self.script_spec();
        let external = self.options.require.select(build.arch).or(script);
        let shared = table.enforced(enabled, named).or(script.enforced(table));
        let required = shared.or(external.enforced(table));
        Requirement {
            site: Site { options: self.options.checked(), ..self },
            needs: Needs {
                required: build.arch.beyond(build.given, required),
                given: build.given,
                named,
                external: external.enforced(table),
                own: required.minus(shared),
            },
            enabled: enabled.or(external.enabled(table)),
            cpu_holds: late.is_empty() && external.levels.is_empty() && !build.cpu.is_empty(),
        }
    }

    /// Cargo also sets the script's variable for programs that it runs, and so for the builds
    /// that those start. The package name keeps it out of them.
    const fn script_spec(&self) -> Spec {
        let Some(script) = self.script else { return Spec::EMPTY };
        let (package, features) = until(script.as_bytes(), b'=');
        match Spec::parse(self.build.arch.table(), features) {
            _ if !same(package, or(self.package, "").as_bytes()) => Spec::EMPTY,
            Ok(spec) => spec,
            Err(_) => panic!("cpuguard-build is newer than cpuguard: use one version of both"),
        }
    }
}

impl Requirement {
    /// Keeps every refusal within [`crate::message::CAPACITY`].
    const LONGEST_RECORD: usize = 6144;

    #[track_caller]
    pub const fn record_length(&self) -> usize {
        let mut text = Text::new(&mut []);
        self.write_record(&mut text);
        assert!(
            text.length() <= Self::LONGEST_RECORD,
            "the guard's texts exceed 6144 bytes in all"
        );
        text.length()
    }

    pub const fn record<const LENGTH: usize>(&self) -> [u8; LENGTH] {
        let mut record = [0; LENGTH];
        self.write_record(&mut Text::new(&mut record));
        record
    }

    pub const fn write_record(&self, text: &mut Text) {
        let Site { build, options, .. } = &self.site;
        write_field(text, MAGIC, FORMAT);
        write_field(text, "program", or(self.site.binary, or(self.site.package, "This program")));
        write_field(text, "version", or(self.site.version, ""));
        write_field(text, "target", build.target);
        write_field(text, "cpu", build.cpu);
        build.arch.table().write(self.needs.required, " ", text.str("requires="));
        self.write_built_for(text.byte(0).str("built-for="));
        write_field(text.byte(0), "help", options.help);
        write_field(text, "on-missing", if options.warns() { "warn" } else { "" });
        if let Some([name, suffix]) = self.site.fallback() {
            text.str("fallback=").str(name).str(suffix).byte(0);
        }
        let dispatched = options.dispatched.select(build.arch).enabled(build.arch.table());
        if !dispatched.is_empty() {
            build.arch.table().write(dispatched, " ", text.str("dispatched="));
            text.byte(0);
        }
        text.byte(0);
    }

    const fn write_built_for(&self, text: &mut Text) {
        let (build, needs) = (&self.site.build, &self.needs);
        let table = build.arch.table();
        if !self.cpu_holds {
            return table.write_as_level(self.enabled, needs.required, text);
        }
        let from_cpu = match table.level(build.cpu.as_bytes()) {
            Some(level) => level,
            None => build.enabled.minus(build.named),
        };
        let more = needs.required.minus(from_cpu);
        text.str(build.cpu).str(if more.is_empty() { "" } else { "+" });
        table.write(more, "+", text);
        text.str(if build.native { " (target-cpu=native)" } else { "" });
    }
}
