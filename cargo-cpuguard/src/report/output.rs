//! What a command answers, as text or JSON and as an exit code.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::ColorChoice;
use clap::builder::styling::AnsiColor;
use cpuguard_rt::{Arch, Set};
use serde_json::{Value, json};

/// In order of severity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    #[default]
    Yes,
    CannotTell,
    No,
}

#[derive(Default)]
pub struct Report {
    pub answer: Answer,
    pub json: Value,
    text: String,
    error: Option<String>,
}

impl Answer {
    fn paint(self, word: &str) -> String {
        let colour = [AnsiColor::Green, AnsiColor::Yellow, AnsiColor::Red][self as usize];
        let style = colour.on_default().bold();
        format!("{style}{word}{style:#}")
    }
}

impl Report {
    pub fn of_error(error: anyhow::Error) -> Report {
        let message = format!("{error:#}");
        Report {
            answer: Answer::CannotTell,
            json: json!({ "error": message }),
            text: String::new(),
            error: Some(message),
        }
    }

    /// All text passes through here, since names in a file may hold anything.
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text += &printable(line.as_ref());
        self.text.push('\n');
    }

    /// A line that starts with a coloured word, and counts towards the exit code.
    pub fn verdict(&mut self, answer: Answer, word: &str, rest: impl AsRef<str>) {
        self.answer = self.answer.max(answer);
        self.text += &answer.paint(word);
        self.line(rest);
    }

    pub fn exit_code(&self) -> u8 {
        [0, 2, 1][self.answer as usize]
    }

    pub fn print(self, as_json: bool) -> ExitCode {
        let code = self.exit_code();
        if let Some(error) = &self.error {
            let lines: Vec<String> = error.lines().map(printable).collect();
            let _ =
                writeln!(anstream::stderr(), "{} {}", Answer::No.paint("error:"), lines.join("\n"));
        }
        // JSON escapes the C0 controls, and no others.
        let escape = |letter: char| match is_unsafe(letter) && letter > '\u{1f}' {
            true => format!("\\u{:04x}", letter as u32),
            false => letter.to_string(),
        };
        let text = if as_json {
            format!("{:#}\n", self.json).chars().map(escape).collect()
        } else {
            self.text
        };
        match anstream::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                let _ = writeln!(std::io::stderr(), "error: cannot write the answer: {error}");
                ExitCode::from(2)
            }
            _ => ExitCode::from(code),
        }
    }
}

/// Control characters, and those that reorder text.
fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    text.chars().map(|letter| if is_unsafe(letter) { '?' } else { letter }).collect()
}

pub fn names(arch: Arch, features: Set) -> Vec<&'static str> {
    arch.table().names(features).collect()
}

pub fn choose_colour(choice: ColorChoice) {
    let choice = match (choice, std::env::var("CARGO_TERM_COLOR").as_deref()) {
        (ColorChoice::Always, _) | (ColorChoice::Auto, Ok("always")) => {
            anstream::ColorChoice::Always
        }
        (ColorChoice::Never, _) | (ColorChoice::Auto, Ok("never")) => anstream::ColorChoice::Never,
        _ => anstream::ColorChoice::Auto,
    };
    choice.write_global();
}
