//! The commands that load a wheel or a Node add-on.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::outcome::Launch;
use crate::release::{self, Input};

/// A version may follow the `.so`.
pub fn is_library_name(name: &str) -> bool {
    name.split('.').any(|part| part == "so")
}

/// Also gives the paths of its libraries.
pub fn unpack_wheel(wheel: &Path, inputs: &[Input]) -> Result<(TempDir, Vec<PathBuf>)> {
    let folder = tempfile::tempdir_in(std::env::temp_dir().canonicalize()?)?;
    release::extract(wheel, folder.path())?;
    let members = inputs.iter().filter_map(|input| input.member.as_deref());
    let libraries = members.filter(|member| is_library_name(member));
    let libraries = Vec::from_iter(libraries.map(|member| folder.path().join(member)));
    ensure!(
        !libraries.is_empty(),
        "{} holds no Linux module to load. Install it, and rehearse a command of it",
        wheel.display()
    );
    Ok((folder, libraries))
}

/// With `arguments`, Python gets those, and can import the wheel's packages.
pub fn in_python(
    wheel: &str,
    folder: &Path,
    libraries: &[PathBuf],
    arguments: &[OsString],
) -> Result<Launch> {
    let mut roots = vec![folder.to_owned()];
    for data in folder.read_dir()?.flatten().map(|entry| entry.path()) {
        roots.extend(
            ["platlib", "purelib"].map(|it| data.join(it)).into_iter().filter(|it| it.is_dir()),
        );
    }
    let mut arguments = arguments.to_vec();
    if arguments.is_empty() {
        // `-c` would put the working directory first, where the package's source may lie.
        let script = folder.join("load-wheel.py");
        std::fs::write(&script, include_str!("load_wheel.py"))?;
        arguments.push(script.into());
        for library in libraries {
            let path =
                roots.iter().rev().find_map(|root| library.strip_prefix(root).ok()?.to_str());
            let name =
                path.and_then(|path| path.split('.').next()).unwrap_or_default().replace('/', ".");
            let kind = if is_module(library, &name) { "module" } else { "library" };
            arguments.extend([kind.into(), name.into(), library.into()]);
        }
    }
    roots.extend(std::env::var_os("PYTHONPATH").iter().flat_map(std::env::split_paths));
    Ok(Launch {
        program: real(&python_for(wheel), ["-c", "import sys; print(sys.executable)"], wheel)?,
        arguments,
        variables: vec![("PYTHONPATH", std::env::join_paths(roots)?)],
        folder: None,
    })
}

/// With `arguments`, Node gets those once it has loaded the add-on.
pub fn in_node(add_on: &Path, arguments: &[OsString]) -> Result<Launch> {
    let rest = if arguments.is_empty() { &["--eval".into(), "0".into()] } else { arguments };
    Ok(Launch {
        program: real("node", ["--print", "process.execPath"], &add_on.display().to_string())?,
        arguments: [&["--require".into(), add_on.into()], rest].concat(),
        ..Launch::default()
    })
}

/// `python3.12` for the ABI tag `cp312`, which is the last part of a wheel's name but one.
fn python_for(wheel: &str) -> String {
    let minor = wheel.rsplit('-').nth(1).and_then(|abi| abi.strip_prefix("cp3"));
    minor.map_or("python3".to_owned(), |minor| format!("python3.{}", minor.trim_end_matches('m')))
}

fn is_module(library: &Path, name: &str) -> bool {
    let own = name.rsplit('.').next().unwrap_or(name);
    let entries = ["PyInit_", "PyModExport_"].map(|prefix| format!("{prefix}{own}").into_bytes());
    let inputs = release::open(library).unwrap_or_default();
    let mut binaries = inputs.iter().flat_map(|input| input.binaries().unwrap_or_default());
    binaries.any(|binary| binary.exports().any(|export| entries.contains(&export)))
}

/// The interpreter itself, since what is in `PATH` may be a version manager's script.
fn real(program: &str, question: [&str; 2], needer: &str) -> Result<PathBuf> {
    let output = Command::new(program).args(question).stdin(Stdio::null()).output().ok();
    let output = output.filter(|output| output.status.success());
    let output = output.with_context(|| format!("{needer} needs a working `{program}` in PATH"))?;
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

#[test]
fn a_wheel_names_its_python() {
    for (wheel, python) in [
        ("a-1-cp312-cp312-linux_x86_64.whl", "python3.12"),
        ("a-1-2-cp314-cp314t-linux_x86_64.whl", "python3.14t"),
        ("a-1-cp39-abi3-linux_x86_64.whl", "python3"),
        ("a.whl", "python3"),
    ] {
        assert_eq!(python_for(wheel), python);
    }
}
