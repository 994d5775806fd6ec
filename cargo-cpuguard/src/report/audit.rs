//! The text of `audit`.

use super::page::Page;
use crate::analysis::findings::{
    AuditedBinary, AuditedFile, ByClass, Check, Class, Example, Finding,
};
use crate::base::{Answer, UNREAD};
use crate::binary::symbols::Owner;
use crate::commands::audit::Report;

/// So that the report fits one screen.
const MOST_BINARIES: usize = 4;
const MOST_FINDINGS: usize = 3;
const MOST_STEPS: usize = 4;
const LONGEST_NAME: usize = 60;

pub fn write(report: &Report, page: &mut Page) {
    report.files.iter().for_each(|file| write_file(file, report.is_detailed, page));
    for file in &report.not_audited {
        page.line(format!(
            "Your own build differs, and was not audited. To audit it: cargo cpuguard audit {file}"
        ));
    }
}

pub fn write_file(file: &AuditedFile, is_detailed: bool, page: &mut Page) {
    let is_brief = file.binaries.len() > MOST_BINARIES && !is_detailed;
    // What fails at start-up comes first.
    let mut binaries = Vec::from_iter(&file.binaries);
    binaries.sort_by_key(|binary| {
        !binary.findings.iter().any(|it| it.answer == Answer::No && it.at_start)
    });
    for binary in binaries {
        if !(binary.answer == Answer::Yes && is_brief) {
            write_verdict(&binary.file, &binary.counts, binary, page);
        }
        match &binary.exception {
            Some(reason) if !is_detailed => {
                let file = binary.module.as_ref().unwrap_or(&binary.file);
                page.line(format!("  Excepted: {file}: {reason}"));
            }
            _ => write_reasons(binary, is_detailed, page),
        }
        if let Some(module) = binary.module.as_ref().filter(|_| binary.answer != Answer::Yes) {
            page.line(format!(
                "  If it is used only on CPUs that suit it, add: --except {}",
                shlex::try_quote(module).unwrap_or_default()
            ));
        }
    }
    if is_brief {
        write_passes(file, page);
    }
}

fn write_verdict(subject: &str, counts: &ByClass<usize>, binary: &AuditedBinary, page: &mut Page) {
    let ByClass { required, dispatched, unknown, unread, unused } = counts;
    let rare = [(unread, "unread"), (unused, "unused")].into_iter().filter(|it| *it.0 > 0);
    let rare = String::from_iter(rare.map(|(count, class)| format!(", {count} {class}")));
    page.verdict(
        binary.answer,
        match binary.answer {
            Answer::Yes => "PASS",
            Answer::CannotTell => "COULD NOT TELL",
            Answer::No => "FAIL",
        },
        format!(
            " {subject}: {required} required, {dispatched} dispatched, {unknown} unknown{rare}"
        ),
    );
    let AuditedBinary { baseline, baseline_from, .. } = binary;
    page.line(format!("  (functions above {baseline}, the baseline from {baseline_from})"));
}

/// One verdict for all of a wheel's binaries that passed.
fn write_passes(file: &AuditedFile, page: &mut Page) {
    let passed = Vec::from_iter(file.binaries.iter().filter(|binary| binary.answer == Answer::Yes));
    let Some(first) = passed.first() else { return };
    let counts = ByClass::new(|class| passed.iter().map(|binary| binary.counts.of(class)).sum());
    let wheel = first.file.split(": ").next().unwrap_or_default();
    write_verdict(&format!("{} binaries of {wheel}", passed.len()), &counts, first, page);
}

fn write_reasons(binary: &AuditedBinary, is_detailed: bool, page: &mut Page) {
    let AuditedBinary { isa_note, guard, findings, .. } = binary;
    if !isa_note.features.is_empty() {
        let level = &isa_note.level;
        page.line(format!("  Its ELF ISA note demands {level}. The loader refuses other CPUs before any guard can explain."));
        page.line(format!(
            "    fix:  remove `-z {level}` from the linker's flags, or `-mneeded` from the C flags"
        ));
    }
    if !guard.features.is_empty() {
        page.line(format!("  Its guard refuses CPUs without: {}", guard.features));
        page.line(format!(
            "    fix:  lower its flags and its `require`, or raise the baseline to {}",
            guard.level
        ));
    }
    write_findings(findings, is_detailed, page);
}

pub fn write_findings(findings: &[Finding], is_detailed: bool, page: &mut Page) {
    if is_detailed {
        return findings.iter().for_each(|finding| write_finding(finding, true, page));
    }
    let mut failing = findings.iter().filter(|finding| finding.answer != Answer::Yes);
    failing.by_ref().take(MOST_FINDINGS).for_each(|finding| write_finding(finding, false, page));
    if let more @ 1.. = failing.count() {
        page.line(format!("  ...and {more} more owners. --details lists every function."));
    }
    for Finding { features, owner, exception, .. } in findings {
        if let Some(reason) = exception {
            page.line(format!("  Excepted: {features} in {}: {reason}", name_of(owner)));
        }
    }
}

fn write_finding(finding: &Finding, is_detailed: bool, page: &mut Page) {
    let count = match finding.functions {
        1 => "1 function".to_owned(),
        count => format!("{count} functions"),
    };
    let class = match &finding.exception {
        Some(reason) => format!("excepted ({reason})"),
        None => format!("{:?}", finding.class).to_lowercase(),
    };
    page.line(format!("  {class}: {} in {} ({count})", finding.features, name_of(&finding.owner)));
    for Example { function, address, instruction, path, wrong_check, features } in &finding.examples
    {
        page.line(format!(
            "    at:   {}, {address:#x}: {instruction}",
            if is_detailed { function.clone() } else { short(function) }
        ));
        let mut steps = Vec::from_iter(path.iter().map(|step| short(step)));
        if steps.len() > MOST_STEPS + 2 && !is_detailed {
            steps.splice(1..steps.len() - MOST_STEPS, ["...".to_owned()]);
        }
        if !steps.is_empty() {
            page.line(format!("    path: {}", steps.join(" > ")));
        }
        match wrong_check {
            Some(Check { inverted: true, .. }) => page.line(format!(
                "    why:  the check is inverted: it lets through the CPUs that lack {features}"
            )),
            Some(Check { tested, .. }) => page
                .line(format!("    why:  the check tests {tested}, but the code uses {features}")),
            None => {}
        }
    }
    for text in &finding.strings {
        let start = text.char_indices().nth_back(LONGEST_NAME).filter(|_| text.contains('/'));
        let shown =
            start.map_or_else(|| short(text), |(start, _)| format!("...{}", &text[start..]));
        page.line(format!("    text: {shown}"));
    }
    if finding.class == Class::Unread && !finding.features.set.meets(UNREAD) {
        page.line("    why:  a function on the way is too large for the audit to follow");
    }
    if finding.class == Class::Unknown && finding.answer == Answer::No {
        page.line("    why:  a flag on the way may be a CPU check, but --strict presumes nothing");
        page.line("    fix:  if it is one, add an exception for this function");
    }
    if let (Some(fix), None) = (&finding.fix, &finding.exception) {
        page.line(format!("    fix:  {}", fix.within));
        page.line(format!("    or:   {}", fix.beyond));
    }
    if finding.answer == Answer::CannotTell {
        page.line("    fix:  build it for the baseline, or check the CPU before this call");
        page.line(
            "    or:   if every CPU that you ship to has it, add an exception for this function",
        );
    }
}

fn name_of(owner: &Owner) -> String {
    match owner {
        owner if owner.name.is_empty() => "code without symbols".to_owned(),
        owner if owner.is_rust => format!("crate {}", owner.name),
        owner => owner.name.clone(),
    }
}

fn short(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.to_owned(),
    }
}
