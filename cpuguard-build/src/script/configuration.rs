//! Reads the `rustflags` that Cargo's configuration has for this target, whether or not they are
//! in effect.

use std::path::{Path, PathBuf};
use std::{env, fs};

use cargo_metadata::cargo_platform::{Cfg, Platform};
use toml::de::{DeTable, DeValue};

use crate::cargo;

pub struct Setting {
    pub words: Vec<String>,
    /// A variable's name, or a file and a line.
    pub place: String,
    /// Cargo disregards `build.rustflags` if there are any for the target.
    pub is_for_target: bool,
    /// False for a file that Cargo reads only if it is run in that file's folder.
    pub is_surely_read: bool,
}

pub fn read() -> Vec<Setting> {
    let target = cargo::variable("TARGET");
    let for_target =
        format!("CARGO_TARGET_{}_RUSTFLAGS", target.to_uppercase().replace(['-', '.'], "_"));
    let variables = [(for_target, true), ("CARGO_BUILD_RUSTFLAGS".to_owned(), false)];
    let mut settings = Vec::from(variables.map(|(place, is_for_target)| Setting {
        words: words(&cargo::variable(&place)),
        place,
        is_for_target,
        is_surely_read: true,
    }));

    // Cargo does not say where it was run, but a shell does.
    let above = |folder: PathBuf| Vec::from_iter(folder.ancestors().map(|it| it.join(".cargo")));
    let mut surely_read = env::var_os("PWD").map(PathBuf::from).map(above).unwrap_or_default();
    surely_read.extend(env::var_os("CARGO_HOME").map(PathBuf::from));
    let mut folders = above(cargo::path("CARGO_MANIFEST_DIR"));
    folders.extend(Vec::from_iter(surely_read.iter().filter(|it| !folders.contains(it)).cloned()));

    let cfgs = cfgs();
    let applies = |key: &str| key.parse::<Platform>().is_ok_and(|it| it.matches(&target, &cfgs));
    for folder in folders {
        for file in ["config.toml", "config"].map(|name| folder.join(name)) {
            let text = fs::read_to_string(&file).unwrap_or_default();
            settings.extend(in_file(&file, &text, &applies, surely_read.contains(&folder)));
        }
    }
    settings
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

/// The target's `cfg`, as Cargo has passed it.
fn cfgs() -> Vec<Cfg> {
    let variables = env::vars_os().filter_map(|(name, values)| {
        Some((
            name.to_str()?.strip_prefix("CARGO_CFG_")?.to_lowercase(),
            values.into_string().ok()?,
        ))
    });
    let spelt = variables.flat_map(|(name, values)| match values.as_str() {
        "" => vec![name],
        values => values.split(',').map(|value| format!("{name}={value:?}")).collect(),
    });
    spelt.filter_map(|cfg| cfg.parse().ok()).collect()
}

fn in_file(
    file: &Path,
    text: &str,
    applies: &dyn Fn(&str) -> bool,
    is_surely_read: bool,
) -> Vec<Setting> {
    let Ok(document) = DeTable::parse(text) else { return Vec::new() };
    let document = document.get_ref();
    let targets = document.get("target").and_then(|targets| targets.get_ref().as_table());
    let targets = targets.into_iter().flatten().filter(|(key, _)| applies(key.get_ref()));
    let tables = targets
        .map(|(_, table)| (table, true))
        .chain(document.get("build").map(|table| (table, false)));
    let settings = tables.filter_map(|(table, is_for_target)| {
        let flags = table.get_ref().get("rustflags")?;
        let words = match flags.get_ref() {
            DeValue::Array(list) => {
                list.iter().filter_map(|word| Some(word.get_ref().as_str()?.to_owned())).collect()
            }
            other => words(other.as_str()?),
        };
        let line = text[..flags.span().start].split('\n').count();
        Some(Setting {
            words,
            place: format!("{}:{line}", file.display()),
            is_for_target,
            is_surely_read,
        })
    });
    settings.collect()
}

#[test]
fn only_real_settings_for_the_target_count() {
    let text = r#"# rustflags = ["-Ctarget-cpu=comment"]
        alias.fast = "build --config build.rustflags='-Ctarget-cpu=alias'"
        build.rustflags = "-C target-cpu=haswell"
        [target.theirs]
        rustflags = ["-Ctarget-cpu=other"]
        [target.ours]
        rustflags = [
            "--cfg=a#b", "-Ctarget-cpu=znver3",
        ]"#;
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let found = in_file(Path::new("f"), &text, &|key| key == "ours", true);
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| format!("{} {}", it.place, it.words.join(" ")))),
            ["f:7 --cfg=a#b -Ctarget-cpu=znver3", "f:3 -C target-cpu=haswell"]
        );
    }
}
