//! Splits a text into `label: value` fields, whose values may run over several lines.

pub struct Field<'a> {
    /// Empty for a value that stands alone.
    pub label: &'a str,
    /// Never empty.
    pub lines: Vec<&'a str>,
}

const OWN_LABELS: [&str; 7] =
    ["missing", "built for", "this CPU", "requires", "unknown", "off in the OS", "lacks"];

pub fn parse(text: &str) -> Vec<Field<'_>> {
    let mut fields: Vec<Field> = Vec::new();
    let mut continues = false;
    for line in text.split_terminator('\n').flat_map(|line| line.trim_end().split('\r')) {
        let line = line.trim_matches(|letter: char| {
            letter.is_whitespace() || letter == '>' || letter == '\u{feff}'
        });
        let is_decoration = line.is_empty()
            || line.starts_with("```")
            || line.starts_with("~~~")
            || is_prompt(line);
        match (line.split_once([':', '：', '=']), fields.last_mut()) {
            _ if is_decoration => {}
            (Some((label, value)), _) => {
                fields.push(Field { label: label.trim(), lines: vec![value.trim()] })
            }
            (None, Some(field)) if continues && !is_prose(line) => field.lines.push(line),
            (None, _) => fields.push(Field { label: "", lines: vec![line] }),
        }
        continues = !is_decoration;
    }
    // cpuguard's own messages list features too, and are often pasted beside the CPU's.
    fields.retain(|field| !OWN_LABELS.iter().any(|label| field.label.ends_with(label)));
    fields
}

/// Lists of flags are in one letter case, with no punctuation.
fn is_prose(line: &str) -> bool {
    let words = Vec::from_iter(line.split(' '));
    let is_mixed = line.contains(char::is_uppercase)
        && words.iter().filter(|word| word.contains(char::is_lowercase)).count() > 1;
    // The first and last words may be halves of wrapped names.
    let inner = words.get(1..words.len() - 1).unwrap_or_default();
    is_mixed
        || line.contains(['?', '!'])
        || inner.iter().any(|word| ["the", "and", "or", "not", "is"].contains(word))
}

/// A command such as `$ lscpu | grep avx2` says nothing about the CPU.
fn is_prompt(line: &str) -> bool {
    line.split_whitespace().take(4).any(|word| word.ends_with(['$', '#', '%', '❯', '➜']))
}
