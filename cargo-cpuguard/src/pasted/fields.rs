//! Splits a text into `label: value` fields, whose values may run over several lines.

pub struct Field<'a> {
    /// Empty for a value that stands alone.
    pub label: &'a str,
    /// Never empty.
    pub lines: Vec<&'a str>,
}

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
            (None, Some(field)) if continues => field.lines.push(line),
            (None, _) => fields.push(Field { label: "", lines: vec![line] }),
        }
        continues = !is_decoration;
    }
    fields
}

/// A command such as `$ lscpu | grep avx2` says nothing about the CPU.
fn is_prompt(line: &str) -> bool {
    line.split_whitespace().take(4).any(|word| word.ends_with(['$', '#', '%', '❯', '➜']))
}
