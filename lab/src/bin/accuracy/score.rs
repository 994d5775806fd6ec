//! Audits the cases, and counts the errors.

use std::collections::BTreeMap;
use std::process::Command;

use cpuguard_lab::Run;
use cpuguard_lab::tools::release_tool;

use crate::case::{Case, Half};

struct Audit {
    code: Option<i32>,
    /// Functions above the baseline: all, and those that pass by presumption.
    kernels: u64,
    presumed: u64,
}

fn audit(case: &Case) -> Audit {
    let mut tool = Command::new(release_tool());
    tool.args(["audit", "--json", "--baseline", &case.baseline]).arg(&case.file);
    // No manifest is above the root folder.
    let outcome = tool.current_dir("/").run();
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let total = |class: &str| {
        let files = report["files"].as_array().into_iter().flatten();
        files.filter_map(|file| file["counts"][class].as_u64()).sum::<u64>()
    };
    let presumed = total("unknown");
    Audit {
        code: outcome.status.code(),
        kernels: total("required") + total("dispatched") + presumed,
        presumed,
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{part} of {whole} ({:.0}%)", 100.0 * part as f64 / whole.max(1) as f64)
}

/// The unseen half's errors are named only with `NAME_ERRORS` set, so that nothing is tuned to them.
/// Returns the number of errors.
pub fn print(cases: &[Case], half: Half) -> usize {
    let mut errors = 0;
    let (mut tallies, mut kernels, mut presumed, mut plain) = (BTreeMap::new(), 0, 0, 0);
    for case in cases {
        let audit = audit(case);
        let passed = audit.code == Some(0);
        if passed && !case.crashes {
            // A good file with no code above the baseline says nothing about the audit.
            if audit.kernels == 0 {
                plain += 1;
                continue;
            }
            (kernels, presumed) = (kernels + audit.kernels, presumed + audit.presumed);
        }
        let is_right = passed != case.crashes;
        for group in ["all", &case.group] {
            let (right, all) = tallies.entry((!case.crashes, group)).or_insert((0, 0));
            (*right, *all) = (*right + u64::from(is_right), *all + 1);
        }
        errors += usize::from(!is_right);
        if !is_right && (half != Half::Unseen || std::env::var_os("NAME_ERRORS").is_some()) {
            let error = if passed { "missed" } else { "false alarm" };
            println!("  {error}: {} ({})", case.name, case.file.display());
        }
    }
    for ((runs, group), (right, all)) in tallies {
        let what = if runs { "good files that pass" } else { "crashing files that do not pass" };
        println!("{what}, {group}: {}", percent(right, all));
    }
    println!(
        "kernels of passing good files that rest on presumption: {}",
        percent(presumed, kernels)
    );
    println!("good files left out, with no code above the baseline: {plain}");
    errors
}
