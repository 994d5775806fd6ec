//! Finds where a rustc flag was set. Cargo does not say, and hides `RUSTFLAGS` from build scripts,
//! so a flag that no other place holds is put down to that variable.

use std::path::PathBuf;
use std::{env, fs};

use cpuguard_rt::Set;

use super::baseline::Demand;
use crate::cargo;
use crate::flags::Flags;
use crate::rustc::Probed;

/// The CPU flags that each place mentions, whether or not they are in effect.
pub struct Sources(Vec<(Flags, String)>);

impl Sources {
    pub fn read() -> Sources {
        let target = cargo::variable("TARGET").to_uppercase().replace(['-', '.'], "_");
        let variables =
            [format!("CARGO_TARGET_{target}_RUSTFLAGS"), "CARGO_BUILD_RUSTFLAGS".to_owned()];
        let mut places =
            Vec::from(variables.map(|name| (mentioned(&cargo::variable(&name)), name)));

        let manifest_dir = cargo::path("CARGO_MANIFEST_DIR");
        let folders = manifest_dir.ancestors().map(|folder| folder.join(".cargo"));
        for folder in folders.chain(env::var_os("CARGO_HOME").map(PathBuf::from)) {
            for file in ["config.toml", "config"].map(|name| folder.join(name)) {
                let text = fs::read_to_string(&file).unwrap_or_default();
                places.extend(text.lines().zip(1..).map(|(line, number)| {
                    (
                        mentioned(line.split('#').next().unwrap_or("")),
                        format!("{}:{number}", file.display()),
                    )
                }));
            }
        }
        Sources(places)
    }

    fn place(&self, holds: impl Fn(&Flags) -> bool) -> &str {
        self.0.iter().find(|(flags, _)| holds(flags)).map_or("RUSTFLAGS", |(_, place)| place)
    }

    /// What the build requires, flag by flag.
    pub fn demands(&self, probed: &Probed) -> Vec<Demand> {
        let (mut left, mut demands) = (probed.required(), Vec::new());
        for entry @ (on, name) in &Flags::parse(&cargo::rustflags()).features {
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

    /// A flag that is configured and not in effect, and its place.
    pub fn dropped(&self, probed: &Probed) -> Option<(String, &str)> {
        self.0.iter().find_map(|(flags, place)| {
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
            Some((candidates.find(enables_more)?, place.as_str()))
        })
    }
}

fn enabled_by(probed: &Probed, flag: &str) -> Set {
    Probed::new(probed.arch, &[], &[], &[flag.to_owned()]).enabled
}

/// The flags in a line of TOML or a variable.
fn mentioned(text: &str) -> Flags {
    let words = text.split([' ', '"', '\'']).filter_map(|word| Some(&word[word.find("target")?..]));
    Flags::parse(&words.map(|option| format!("-C{option}")).collect::<Vec<_>>())
}
