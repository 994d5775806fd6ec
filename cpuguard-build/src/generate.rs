//! Writes what a build needs as the code that the `cpuguard` crate includes.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use cpuguard_rt::{Arch, Set};

use crate::rustc::Probed;
use crate::{cargo, words};

/// The whole of cpuguard's own build script.
#[inline(never)]
pub fn generate() {
    let (mut probed, out_dir) = (cargo::probe(), cargo::path("OUT_DIR"));
    let history = out_dir.join("native-features");
    let is_native = probed.cpu == "native";
    println!("cargo::rerun-if-changed=build.rs");
    if is_native {
        let here = probed.enabled;
        probed.enabled = remember(&history, probed.arch, here);
        println!("cargo::rerun-if-changed={}", history.display());
        probed.cpu =
            cargo::compiler().native_cpu().filter(|_| probed.enabled == here).unwrap_or_default();
    }
    let has_macros = !cargo::variable("CARGO_FEATURE_MACROS").is_empty();
    let code = [
        flags_constant(&probed, &cargo::variable("TARGET"), is_native),
        compiled_macro(&probed, (is_native && has_macros).then_some(&history)),
        warning(&probed),
    ];
    fs::write(out_dir.join("build.rs"), code.join("\n")).expect("OUT_DIR is writable");
}

/// Cargo reuses objects that were built for `native` on another CPU, so the features of every CPU
/// that has built here are kept, and all are required.
fn remember(history: &Path, arch: Arch, features: Set) -> Set {
    let earlier =
        words::parse(arch, &fs::read_to_string(history).unwrap_or_default()).unwrap_or_default();
    let all = features | earlier.named;
    fs::write(history, words::list(arch, all)).expect("OUT_DIR is writable");
    // A file that is newer than this run would make Cargo run the script again.
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    File::options()
        .append(true)
        .open(history)
        .and_then(|file| file.set_modified(long_ago))
        .expect("it was just written");
    all
}

fn flags_constant(probed: &Probed, target: &str, native: bool) -> String {
    let Probed { arch, cpu, given, enabled, named, .. } = probed;
    format!(
        "pub const FLAGS: BuildFlags = BuildFlags {{ arch: Arch::{arch:?}, target: {target:?}, cpu: {cpu:?}, \
         native: {native}, given: {given:?}, enabled: {enabled:?}, named: {named:?} }};"
    )
}

/// A macro for the features that are enabled where it is expanded, and were not for this script.
fn compiled_macro(probed: &Probed, history: Option<&Path>) -> String {
    let table = probed.arch.table();
    let (mut notes, mut terms) = (String::new(), String::new());
    for row in (table.all() - probed.enabled - table.invisible).rows() {
        let name = table.features.str(row);
        terms += &format!(" | (::core::cfg!(target_feature = {name:?}) as u128) << {row}");
        if let Some(path) = history.and_then(Path::to_str) {
            notes += &format!(
                "#[cfg(target_feature = {name:?})] $crate::__private::remember!({name:?} {path:?});"
            );
        }
    }
    format!(
        "#[macro_export] #[doc(hidden)] macro_rules! __compiled_features {{ () => {{{{ \
         {notes} $crate::__private::Set(0{terms}) }}}} }}"
    )
}

/// Cargo hides a dependency's warnings, so the guard calls this function from the user's crate.
fn warning(probed: &Probed) -> String {
    let note = match probed.unknown.join(", ") {
        names if names.is_empty() => {
            return "pub const fn warn_of_unknown_features() {}".to_owned();
        }
        names if probed.arch == Arch::Other => {
            format!(
                "cpuguard cannot check the CPU on this architecture, and the build enables: {names}"
            )
        }
        names => format!("cpuguard does not know these features, and will not check them: {names}"),
    };
    format!("#[deprecated = {note:?}] pub const fn warn_of_unknown_features() {{}}")
}
