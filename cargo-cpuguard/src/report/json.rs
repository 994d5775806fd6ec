//! Any report as JSON.

use serde::Serialize;

use crate::base::terminal::is_unsafe;
use crate::commands::Report;

/// It changes when a key goes or changes its meaning. New keys leave it as it is.
const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Versioned<'a> {
    schema: u32,
    #[serde(flatten)]
    report: &'a Report,
}

pub fn of(report: &Report) -> String {
    let json = serde_json::to_string_pretty(&Versioned { schema: SCHEMA, report })
        .expect("a report is an object whose keys are strings");
    let mut escaped = String::with_capacity(json.len() + 1);
    for letter in json.chars().chain(['\n']) {
        // JSON escapes the C0 controls, and no others.
        match is_unsafe(letter) && letter > '\u{1f}' {
            true => escaped += &format!("\\u{:04x}", letter as u32),
            false => escaped.push(letter),
        }
    }
    escaped
}
