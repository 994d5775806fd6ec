//! Keeps what files say from steering the terminal.

use std::io::{self, Write};

/// Control characters, and those that reorder text.
pub fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    text.chars().map(|letter| if is_unsafe(letter) { '?' } else { letter }).collect()
}

/// Tells the user something while a command is under way.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}
