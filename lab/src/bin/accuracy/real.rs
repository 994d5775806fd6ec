//! Fetches the files of `lab/labelled.tsv`, once.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cpuguard_lab::tools::lab;
use cpuguard_lab::{Outcome, Run, repository};

use crate::case::{Case, Half};

pub fn cases(wanted: Half) -> Vec<Case> {
    let table = fs::read_to_string(repository().join("lab/labelled.tsv")).unwrap();
    let mut cases = Vec::new();
    for line in table.lines().filter(|line| !line.starts_with('#')).skip(1) {
        let [half, label, source, package, arch, baseline, member, _language] =
            Vec::from_iter(line.split('\t'))[..]
        else {
            panic!("a row has eight columns: {line}");
        };
        let halves: &[&str] = match wanted {
            Half::Quick => &["quick"],
            Half::Seen => &["quick", "seen"],
            Half::Unseen => &["unseen"],
        };
        if !halves.contains(&half) {
            continue;
        }
        let name = format!("{source} {package} {arch}");
        match fetched(source, package, arch).and_then(|folder| largest(&folder, member)) {
            Ok(file) => cases.push(Case {
                name,
                group: format!("{source}, {arch}"),
                file,
                baseline: baseline.to_owned(),
                crashes: label == "crashes",
            }),
            Err(reason) => println!("  NOT MEASURED: {name}: {reason}"),
        }
    }
    cases
}

/// The folder that holds the package: unpacked, unless it is a wheel.
fn fetched(source: &str, package: &str, arch: &str) -> Result<PathBuf, String> {
    let folder = lab("labelled").join(format!("{source}-{}-{arch}", package.replace('/', "-")));
    if folder.exists() {
        return Ok(folder);
    }
    let partial = lab("labelled/partial");
    let _ = fs::remove_dir_all(&partial);
    fs::create_dir_all(&partial).unwrap();
    let outcome = match source {
        "debian" => debian(package, if arch == "aarch64" { "arm64" } else { "amd64" }, &partial),
        "pypi" => wheel(package, arch, &partial),
        "npm" => shell("tar -xf \"$(npm pack --silent \"$1\")\" && rm ./*.tgz", package, &partial),
        "conda" => shell(
            "micromamba create -q -y --no-deps --always-copy -p ./env -c conda-forge \"$1\"",
            package,
            &partial,
        ),
        other => panic!("no source is called {other}"),
    };
    if !outcome.status.success() {
        return Err(outcome.stderr.lines().last().unwrap_or("it could not be fetched").to_owned());
    }
    fs::rename(partial, &folder).unwrap();
    Ok(folder)
}

fn shell(script: &str, argument: &str, folder: &Path) -> Outcome {
    let path = format!("{}:{}", std::env::var("PATH").unwrap(), lab("tools/bin").display());
    Command::new("sh")
        .args(["-c", script, "sh", argument])
        .env("PATH", path)
        .current_dir(folder)
        .run()
}

/// apt gets lists of its own, so that the system's architectures stay as they are.
fn debian(package: &str, arch: &str, folder: &Path) -> Outcome {
    let state = lab("labelled").join(format!("apt-{arch}"));
    let apt = |words: &[&str]| {
        let mut apt = Command::new("apt-get");
        for option in [
            format!("APT::Architecture={arch}"),
            format!("APT::Architectures={arch}"),
            format!("Dir::State::Lists={}", state.display()),
            format!("Dir::Cache={}", state.display()),
            "Dir::State::status=/dev/null".to_owned(),
        ] {
            apt.args(["-o", &option]);
        }
        apt.arg("-qq").args(words).current_dir(folder).run()
    };
    if !state.exists() {
        fs::create_dir_all(state.join("partial")).unwrap();
        apt(&["update"]).succeeds();
    }
    match apt(&["download", package]) {
        failed if !failed.status.success() => failed,
        _ => shell("dpkg-deb -x ./*.deb . && rm ./*.deb", "", folder),
    }
}

fn wheel(package: &str, arch: &str, folder: &Path) -> Outcome {
    let (package, python) = package.split_once('@').unwrap_or((package, "3.12"));
    let tags =
        (5..=39).map(|minor| format!("_2_{minor}")).chain(["1", "2010", "2014"].map(str::to_owned));
    let mut pip = Command::new(lab("tools/bin/python3"));
    pip.args(["-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:", package]);
    pip.args(tags.map(|tag| format!("--platform=manylinux{tag}_{arch}")));
    pip.args(["--python-version", python]).current_dir(folder).run()
}

/// The largest file whose path holds `member`. That leaves out links to it, and its manual.
fn largest(folder: &Path, member: &str) -> Result<PathBuf, String> {
    let member = if member == "-" { ".whl" } else { member };
    let listing = Command::new("find").args([".", "-type", "f"]).current_dir(folder).run().stdout;
    let files =
        listing.lines().filter(|path| path.contains(member)).map(|path| folder.join(&path[2..]));
    files.max_by_key(|file| file.metadata().unwrap().len()).ok_or(format!("it holds no {member}"))
}
