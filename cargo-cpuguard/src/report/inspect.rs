//! The text of `inspect`.

use super::page::Page;
use crate::commands::inspect::{Described, Outcome, Report};

pub fn write(report: &Report, page: &mut Page) {
    report.records.iter().for_each(|record| write_record(record, page));
    let place = if report.is_asked { "that CPU" } else { "this machine" };
    let missing = report.missing;
    let (word, rest) = match report.outcome {
        Outcome::Runs => ("Runs", format!(" on {place}.")),
        Outcome::FallsBack => {
            let fallback = report.falls_back_to.as_deref().unwrap_or_default();
            ("Falls back", format!(" to {fallback} on {place}, which lacks: {missing}"))
        }
        Outcome::MayRun => {
            let unknown = Vec::from_iter(report.unknown.iter().map(String::as_str)).join(" ");
            ("May run", format!(" on {place}, of which this is unknown: {unknown}"))
        }
        Outcome::LacksFeatures => ("Does not run", format!(" on {place}, which lacks: {missing}")),
        Outcome::OtherArchitecture(arch) => {
            ("Does not run", format!(" on {place}, which is {}.", arch.name()))
        }
    };
    page.verdict(report.outcome.answer(), word, rest);
}

fn write_record(Described { description: record, requires }: &Described, page: &mut Page) {
    page.line(format!("{}: {} {}", record.file, record.program, record.version));
    let requires = match requires.is_empty() {
        true => "nothing beyond its target".to_owned(),
        false => requires.join(" "),
    };
    for (label, value) in [
        ("target:", &record.target),
        ("cpu:", &record.cpu),
        ("built for:", &record.built_for),
        ("requires:", &Some(requires)),
        ("on missing:", &record.on_missing),
        ("fallback:", &record.fallback),
        ("help:", &record.help),
    ] {
        if let Some(value) = value {
            page.line(format!("  {label:12}{value}"));
        }
    }
}
