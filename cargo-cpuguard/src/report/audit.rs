//! An audit's findings, for people and as JSON.

use cpuguard_build::internal::{as_level, list};
use cpuguard_rt::Set;
use serde_json::{Value, json};

use crate::analysis::audit_binary::{Example, Findings, Group};
use crate::analysis::classify::Class;
use crate::commands::audit::Options;
use crate::report::output::{Answer, Report, names};

/// So that the report fits one screen.
const MOST_GROUPS: usize = 3;
const MOST_STEPS: usize = 4;
const LONGEST_NAME: usize = 60;

/// With `is_one_of_many`, a binary that passes is left to [`write_passes`].
pub fn write(
    findings: &Findings,
    options: Options,
    is_one_of_many: bool,
    report: &mut Report,
) -> Value {
    let Findings { file, arch, limit, groups, .. } = findings;
    let counted = |class: Class| {
        groups.iter().filter(move |group| group.class == class && group.exception.is_none())
    };
    let classes = [Class::Required, Class::Dispatched, Class::Unknown];
    let [required, dispatched, unknown] =
        classes.map(|class| counted(class).map(|group| group.functions).sum::<usize>());
    let failing = Vec::from_iter(
        counted(Class::Required).chain(counted(Class::Unknown).filter(|_| options.strict)),
    );
    let passed = failing.is_empty() && (findings.isa_note | findings.guard).is_empty();

    if !(passed && is_one_of_many) {
        let (answer, word) = if passed { (Answer::Yes, "PASS") } else { (Answer::No, "FAIL") };
        report.verdict(
            answer,
            word,
            format!(" {file}: {required} required, {dispatched} dispatched, {unknown} unknown"),
        );
        report.line(format!(
            "  (functions above {}, the baseline from {})",
            limit.name, limit.source
        ));
    }
    let as_baseline =
        |features| as_level(*arch, limit.given, (limit.allowed | features) - limit.given);
    if !findings.isa_note.is_empty() {
        let level = as_level(*arch, findings.isa_note | limit.given, Set::EMPTY);
        report.line(format!("  Its ELF ISA note demands {level}. The loader refuses other CPUs before any guard can explain."));
        report.line(format!(
            "    fix:  remove `-z {level}` from the linker's flags, or `-mneeded` from the C flags"
        ));
    }
    if !findings.guard.is_empty() {
        report.line(format!("  Its guard refuses CPUs without: {}", list(*arch, findings.guard)));
        report.line(format!(
            "    fix:  lower its flags and its `require`, or raise the baseline to {}",
            as_baseline(findings.guard)
        ));
    }
    let shown = if options.details {
        Vec::from_iter(groups)
    } else {
        failing.iter().copied().take(MOST_GROUPS).collect()
    };
    for group in &shown {
        write_group(findings, group, options.details, report);
    }
    if shown.len() < failing.len() {
        report.line(format!(
            "  ...and {} more owners. --details lists every function.",
            failing.len() - shown.len()
        ));
    }
    for group in groups.iter().filter(|_| !options.details) {
        group.exception.iter().for_each(|reason| {
            report.line(format!(
                "  Excepted: {} in {}: {reason}",
                list(*arch, group.features),
                owner(group)
            ))
        });
    }

    let features = |class| names(*arch, counted(class).map(|group| group.features).collect());
    json!({
        "file": file, "arch": arch.name(), "baseline": limit.name, "baseline_from": limit.source, "passed": passed,
        "required": features(Class::Required), "dispatched": features(Class::Dispatched), "unknown": features(Class::Unknown),
        "counts": { "required": required, "dispatched": dispatched, "unknown": unknown },
        "isa_note": names(*arch, findings.isa_note), "guard": names(*arch, findings.guard),
        "findings": Vec::from_iter(groups.iter().map(|group| group_json(findings, group))),
    })
}

/// One line for all of a wheel's binaries that passed.
pub fn write_passes(audited: &[Value], report: &mut Report) {
    let passed = Vec::from_iter(audited.iter().filter(|binary| binary["passed"] == true));
    let Some(first) = passed.first() else { return };
    let total = |class: &str| {
        passed.iter().filter_map(|binary| binary["counts"][class].as_u64()).sum::<u64>()
    };
    let text = |key: &str| first[key].as_str().unwrap_or_default();
    let (wheel, dispatched, unknown) = (
        text("file").split(": ").next().unwrap_or_default(),
        total("dispatched"),
        total("unknown"),
    );
    report.verdict(
        Answer::Yes,
        "PASS",
        format!(
            " {} binaries of {wheel}: 0 required, {dispatched} dispatched, {unknown} unknown",
            passed.len()
        ),
    );
    report.line(format!(
        "  (functions above {}, the baseline from {})",
        text("baseline"),
        text("baseline_from")
    ));
}

fn class_name(class: Class) -> String {
    format!("{class:?}").to_lowercase()
}

fn owner(group: &Group) -> String {
    match &group.owner {
        owner if owner.name.is_empty() => "code without symbols".to_owned(),
        owner if owner.is_rust => format!("crate {}", owner.name),
        owner => owner.name.clone(),
    }
}

/// How to stay within the baseline, and how to give it up.
fn fixes(findings: &Findings, group: &Group) -> [String; 2] {
    let own = match &group.owner {
        owner if !owner.fix.is_empty() => owner.fix,
        owner if owner.is_rust => {
            "lower -Ctarget-cpu and -Ctarget-feature, or check the CPU before this call"
        }
        _ => {
            "remove the -march, -mcpu or -m flag from its build (CFLAGS, build.rs, CMake), or -Ctarget-cpu if it is Rust"
        }
    };
    let features = names(findings.arch, group.features).join("+");
    [
        own.to_owned(),
        format!(
            "raise the baseline, and add require({} = \"{features}\") to the guard",
            findings.arch.name()
        ),
    ]
}

fn short(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.to_owned(),
    }
}

fn write_group(findings: &Findings, group: &Group, is_detailed: bool, report: &mut Report) {
    let count = if group.functions == 1 {
        "1 function".to_owned()
    } else {
        format!("{} functions", group.functions)
    };
    let class = group
        .exception
        .as_ref()
        .map_or_else(|| class_name(group.class), |reason| format!("excepted ({reason})"));
    report.line(format!(
        "  {class}: {} in {} ({count})",
        list(findings.arch, group.features),
        owner(group)
    ));
    for Example { function, address, instruction, path, .. } in &group.examples {
        report.line(format!(
            "    at:   {}, {address:#x}: {instruction}",
            if is_detailed { function.clone() } else { short(function) }
        ));
        let mut steps = Vec::from_iter(path.iter().map(|step| short(step)));
        if steps.len() > MOST_STEPS + 2 && !is_detailed {
            steps.splice(1..steps.len() - MOST_STEPS, ["...".to_owned()]);
        }
        if !steps.is_empty() {
            report.line(format!("    path: {}", steps.join(" > ")));
        }
    }
    if group.class == Class::Required && group.exception.is_none() {
        let [within, beyond] = fixes(findings, group);
        report.line(format!("    fix:  {within}"));
        report.line(format!("    or:   {beyond}"));
    }
}

fn group_json(findings: &Findings, group: &Group) -> Value {
    let example = |example: &Example| {
        json!({
            "function": example.function, "features": names(findings.arch, example.features),
            "address": example.address, "instruction": example.instruction, "path": example.path,
        })
    };
    json!({
        "class": class_name(group.class), "owner": group.owner.name, "features": names(findings.arch, group.features),
        "functions": group.functions, "exception": group.exception,
        "fix": (group.class == Class::Required).then(|| fixes(findings, group).join("; or ")),
        "examples": Vec::from_iter(group.examples.iter().map(example)),
    })
}
