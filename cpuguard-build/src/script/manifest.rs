//! Reads `[package.metadata.cpuguard]` and `[workspace.metadata.cpuguard]`.

use std::fs;

use cargo_metadata::{Metadata, MetadataCommand, Package};
use cpuguard_rt::{Arch, FeatureList, Set};
use serde_json::Value;

use crate::rustc::Compiler;
use crate::{cargo, words};

/// Replaces the manifest's baseline.
pub const BASELINE_VARIABLE: &str = "CPUGUARD_BASELINE";

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// By architecture or triple. A package's entries come before its workspace's.
    baselines: Vec<(String, Baseline)>,
    pub exceptions: Vec<Exception>,
}

#[derive(Clone, Debug)]
pub struct Baseline {
    pub text: String,
    pub features: FeatureList,
    /// Where it was set.
    pub source: String,
}

/// Code that the audit is told not to fail.
#[derive(Clone, Debug)]
pub struct Exception {
    /// The end of a file's path, with or without its extensions. With none, it is for every file.
    pub file: Option<String>,
    /// Part of the name of a function, or of the crate or library that owns it. With none, it is
    /// for the whole file.
    pub function: Option<String>,
    pub reason: String,
}

impl Exception {
    /// Whether it is for the file at `path`. Only whole folders and names match.
    pub fn is_for(&self, path: &str) -> bool {
        let Some(file) = &self.file else { return true };
        let [path, file] = [path, file].map(|it| {
            format!("/{}", it.replace('\\', "/").trim_start_matches("./").trim_start_matches('/'))
        });
        let name = path.rfind('/').unwrap_or_default();
        let dots = path.match_indices('.').map(|(at, _)| at).filter(|&at| at > name);
        dots.chain([path.len()]).any(|end| path[..end].ends_with(&file))
    }
}

impl Baseline {
    pub fn parse(arch: Arch, text: &str, source: &str) -> Result<Baseline, String> {
        let features = words::parse(arch, text)
            .map_err(|error| format!("the baseline in {source}: {error}"))?;
        Ok(Baseline { text: text.trim().to_owned(), features, source: source.to_owned() })
    }

    /// All that a release may use.
    pub fn allowed(&self, arch: Arch) -> Set {
        self.features.enabled(arch.table())
    }
}

impl Settings {
    pub fn read(metadata: &Metadata, package: Option<&Package>) -> Result<Settings, String> {
        let mut settings = Settings::default();
        if let Some(package) = package {
            settings.add(&package.metadata["cpuguard"], "[package.metadata.cpuguard]")?;
        }
        settings.add(&metadata.workspace_metadata["cpuguard"], "[workspace.metadata.cpuguard]")?;
        Ok(settings)
    }

    fn add(&mut self, section: &Value, source: &str) -> Result<(), String> {
        if section.is_null() {
            return Ok(());
        }
        for (key, value) in section.as_object().ok_or(format!("{source} must be a table"))? {
            match key.as_str() {
                "baseline" => self.add_baselines(value, source)?,
                "exceptions" => self.add_exceptions(value, source)?,
                _ => {
                    let suggestion = words::suggestion(key, &["baseline", "exceptions"]);
                    return Err(format!("unknown key `{key}` in {source}; {suggestion}"));
                }
            }
        }
        Ok(())
    }

    fn add_baselines(&mut self, table: &Value, source: &str) -> Result<(), String> {
        let shape = || {
            format!("`baseline` in {source} must be a table such as {{ x86_64 = \"x86-64-v3\" }}")
        };
        for (key, text) in table.as_object().ok_or_else(shape)? {
            let arch = architecture_of(key).map_err(|hint| {
                format!("unknown architecture or target `{key}` in {source}; {hint}")
            })?;
            self.baselines.push((
                key.clone(),
                Baseline::parse(arch, text.as_str().ok_or_else(shape)?, source)?,
            ));
        }
        Ok(())
    }

    fn add_exceptions(&mut self, list: &Value, source: &str) -> Result<(), String> {
        let shape = || {
            format!(
                "`exceptions` in {source} must be a list of {{ function = \"...\", reason = \"...\" }}, with `file` in place of `function` or beside it"
            )
        };
        for entry in list.as_array().ok_or_else(shape)? {
            let text =
                |key| entry[key].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned);
            let keys = ["file", "function", "reason"];
            let mut given = entry.as_object().into_iter().flat_map(|entry| entry.keys());
            if let Some(key) = given.find(|key| !keys.contains(&key.as_str())) {
                let suggestion = words::suggestion(key, &keys);
                return Err(format!(
                    "unknown key `{key}` in an exception in {source}; {suggestion}"
                ));
            }
            let (file, function) = (text("file"), text("function"));
            // A mistake in one of the two would widen the exception.
            let is_given = |key, text: &Option<String>| entry.get(key).is_some() == text.is_some();
            let is_clear = is_given("file", &file) && is_given("function", &function);
            let names_code = file.is_some() || function.is_some();
            let reason = text("reason").filter(|_| is_clear && names_code).ok_or_else(shape)?;
            self.exceptions.push(Exception { file, function, reason });
        }
        Ok(())
    }

    /// The baseline in force: the variable's, else the triple's, else the architecture's.
    pub fn baseline(&self, arch: Arch, target: &str) -> Result<Option<Baseline>, String> {
        match cargo::variable(BASELINE_VARIABLE).trim() {
            "" => Ok([target, arch.name()]
                .iter()
                .find_map(|wanted| self.baselines.iter().find(|(key, _)| key == wanted))
                .map(|(_, baseline)| baseline.clone())),
            text if text.eq_ignore_ascii_case("any") => Ok(None),
            text => Baseline::parse(arch, text, BASELINE_VARIABLE).map(Some),
        }
    }
}

/// The architecture of a baseline's key, or a hint at the right key.
fn architecture_of(key: &str) -> Result<Arch, String> {
    if key.matches('-').count() < 2 {
        let known = Some(Arch::named(key)).filter(|&arch| arch != Arch::Other);
        return known.ok_or_else(|| words::suggestion(key, &Arch::KNOWN.map(Arch::name)));
    }
    let targets =
        Compiler::from_environment("x86_64-unknown-linux-gnu").print("target-list", &[])?;
    let targets: Vec<&str> = targets.lines().collect();
    // A triple that is like none may be a custom one, or newer than this compiler.
    match (words::suggestion(key, &targets), Arch::of_triple(key)) {
        (hint, _) if hint.starts_with("did") && !targets.contains(&key) => Err(hint),
        (_, Arch::Other) => Err("cpuguard cannot check that architecture".to_owned()),
        (_, arch) => Ok(arch),
    }
}

/// Resolves nothing, so it needs neither the network nor Cargo's locks.
pub fn own_metadata() -> Result<Metadata, String> {
    let mut manifest = cargo::path("CARGO_MANIFEST_PATH");
    println!("cargo::rerun-if-changed={}", manifest.display());
    let is_vendored = manifest.with_file_name(".cargo-checksum.json").exists();
    if is_vendored {
        // Cargo would take a vendored package for a stray member of the workspace around it.
        let copy = cargo::path("OUT_DIR").join("Cargo.toml");
        fs::read_to_string(&manifest)
            .and_then(|text| fs::write(&copy, text + "\n[workspace]\n"))
            .map_err(|error| format!("cannot copy {}: {error}", manifest.display()))?;
        manifest = copy;
    }
    let metadata = (MetadataCommand::new().manifest_path(manifest).no_deps())
        .other_options(["--offline".to_owned()])
        .exec()
        .map_err(|error| format!("cannot read the manifest: {error}"))?;
    if !is_vendored {
        println!("cargo::rerun-if-changed={}", metadata.workspace_root.join("Cargo.toml"));
    }
    Ok(metadata)
}

pub fn own_package(metadata: &Metadata) -> Result<&Package, String> {
    let name = cargo::variable("CARGO_PKG_NAME");
    let found = metadata.packages.iter().find(|package| *package.name == name);
    found.ok_or(format!("`cargo metadata` does not list {name}"))
}
