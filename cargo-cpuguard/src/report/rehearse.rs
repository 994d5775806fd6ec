//! The text of `rehearse`.

use super::page::Page;
use crate::commands::rehearse::{Rehearsed, Report, Row};

pub fn write(report: &Report, page: &mut Page) {
    for Rehearsed { name, allowed, rows } in &report.programs {
        page.line(format!(
            "{name}, with the baseline {} from {}:",
            allowed.baseline, allowed.source
        ));
        for Row { cpu, trial, .. } in rows {
            let rest = format!("{cpu:26} {}", trial.detail);
            page.verdict(trial.answer, &format!("  {:14}", trial.result), rest.trim_end());
        }
    }
}
