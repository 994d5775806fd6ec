//! The record that each guard leaves in its file. `docs/record.md` specifies it.

use crate::text::{Text, same, until};

/// The key of a record's first field, whose value is the format's version.
pub const MAGIC: &str = "cpuguard-record";
pub const FORMAT: &str = "1";

/// The section that holds a file's records, by object format.
#[macro_export]
#[doc(hidden)]
macro_rules! record_section {
    (elf) => {
        ".cpuguard"
    };
    (pe) => {
        ".cpugrd"
    };
    (macho) => {
        "__TEXT,__cpuguard"
    };
}

/// `key=value` fields that each end in NUL, then one more NUL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
    /// Empty if the record has no such field.
    #[inline(never)]
    pub fn get(self, key: &str) -> &'a [u8] {
        let mut rest = self.0;
        while let (field @ [_, ..], others) = until(rest, 0) {
            let (name, value) = until(field, b'=');
            if same(name, key.as_bytes()) {
                return value;
            }
            rest = others;
        }
        &[]
    }
}

/// Writes a field, unless it is empty.
pub const fn write_field(text: &mut Text, key: &str, value: &str) {
    if !value.is_empty() {
        text.str(key).str("=").str(value).byte(0);
    }
}
