//! Go's own table of functions, which stripping leaves in place (`runtime/symtab.go`).

use std::ops::Range;

use super::memory::{Image, words};

/// The headers of Go 1.18 and of 1.20 and later.
const MAGIC: [[u8; 6]; 2] = [[0xf0, 0xff, 0xff, 0xff, 0, 0], [0xf1, 0xff, 0xff, 0xff, 0, 0]];
/// In `moduledata`, which starts with a pointer to the header.
const TEXT_START: u64 = 176;

/// Go's linker starts one section with its build information, unless a packager removes that, and
/// on most systems another with the table.
pub fn starts_section(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\xff Go buildinf:") || MAGIC.iter().any(|magic| bytes.starts_with(magic))
}

pub fn bounds(image: &Image) -> Option<Vec<Range<u64>>> {
    image.tables.pointers.iter().find_map(|&(slot, header)| {
        let header = Some(image.bytes(header))
            .filter(|it| MAGIC.iter().any(|magic| it.starts_with(magic)))?;
        let text = image.pointer(slot + TEXT_START).filter(|&text| image.is_code(text))?;
        let (count, offset) = (words(header).nth(1)?, words(header).nth(8)?);
        // Each row starts with the offset of its function, and a last row gives the end.
        let rows = words(header.get(offset as usize..)?).take(count.saturating_add(1) as usize);
        let starts = Vec::from_iter(rows.map(|row| text + u64::from(row as u32)));
        Some(starts.windows(2).map(|pair| pair[0]..pair[1]).collect())
    })
}
