//! Finds where a rustc flag was set. Cargo does not say, and hides `RUSTFLAGS` from build scripts,
//! so a flag that no other place holds is put down to that variable.

use cpuguard_rt::Set;

use super::configuration::{self, Setting};
use crate::cargo;
use crate::flags::ParsedFlags;
use crate::rustc::Probed;

/// Features that one flag asks for.
#[derive(Clone)]
pub struct Demand {
    pub features: Set,
    pub flag: String,
    pub origin: String,
}

impl Demand {
    pub fn new(features: Set, flag: impl Into<String>, origin: impl Into<String>) -> Demand {
        Demand { features, flag: flag.into(), origin: origin.into() }
    }
}

/// Every place that sets flags for this target.
pub struct Sources(Vec<Setting>);

impl Sources {
    pub fn read() -> Sources {
        Sources(configuration::read())
    }

    fn place(&self, holds: impl Fn(&ParsedFlags) -> bool) -> &str {
        let found = self.0.iter().find(|setting| holds(&ParsedFlags::parse(&setting.words)));
        found.map_or("RUSTFLAGS", |setting| &setting.place)
    }

    /// What the build requires, flag by flag.
    pub fn demands(&self, probed: &Probed) -> Vec<Demand> {
        let (mut left, mut demands) = (probed.required(), Vec::new());
        for entry @ (on, name) in &ParsedFlags::parse(&cargo::rustflags()).features {
            let flag = format!("-Ctarget-feature=+{name}");
            let features = left & enabled_by(probed, &flag).when(*on);
            demands.push(Demand::new(
                features,
                flag,
                self.place(|flags| flags.features.contains(entry)),
            ));
            left = left - features;
        }
        demands.push(match probed.cpu.as_str() {
            "" => Demand::new(left, "-Ctarget-feature", "RUSTFLAGS"),
            cpu => Demand::new(
                left,
                format!("-Ctarget-cpu={cpu}"),
                self.place(|flags| flags.cpu == cpu),
            ),
        });
        demands
    }

    /// Names a flag that is configured and not in effect, and says why not.
    pub fn dropped(&self, probed: &Probed) -> Option<String> {
        self.0.iter().find_map(|setting| {
            let flags = ParsedFlags::parse(&setting.words);
            let cpu = (!flags.cpu.is_empty()).then(|| format!("-Ctarget-cpu={}", flags.cpu));
            let features = flags.features.iter().filter(|(on, _)| *on);
            let mut candidates = cpu
                .into_iter()
                .chain(features.map(|(_, name)| format!("-Ctarget-feature=+{name}")));
            // Another architecture's flags enable nothing here.
            let enables_more = |flag: &String| {
                let alone = cargo::compiler().probe(std::slice::from_ref(flag));
                alone.is_ok_and(|alone| !probed.enabled.contains(alone.required()))
            };
            let (flag, why) = (candidates.find(enables_more)?, self.why_dropped(setting));
            Some(format!("{} sets `{flag}`, which is not in effect. {why}", setting.place))
        })
    }

    fn why_dropped(&self, setting: &Setting) -> &'static str {
        let flags = cargo::rustflags();
        let sets = |other: &Setting| other.words.iter().any(|word| flags.contains(word));
        let is_configured = |flag| self.0.iter().any(|other| other.words.contains(flag));
        let are_all_configured = flags.iter().all(is_configured);
        let target_has_own = self.0.iter().any(|other| other.is_for_target && sets(other));
        if are_all_configured && target_has_own && !setting.is_for_target {
            "Flags for a target replace those under `[build]`: they do not add to them."
        } else if are_all_configured && !setting.is_surely_read {
            "Cargo reads that file only when it is run in that folder, and `cargo install` \
             does not read a fetched package's. The program will work, but may be slower."
        } else {
            "RUSTFLAGS replaces the flags of Cargo's configuration: it does not add to them."
        }
    }
}

fn enabled_by(probed: &Probed, flag: &str) -> Set {
    Probed::new(probed.arch, &[], &[], &[flag.to_owned()]).enabled
}
