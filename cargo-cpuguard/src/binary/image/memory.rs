//! The image, and look-ups by address.

use std::collections::HashMap;
use std::ops::Range;

use cpuguard_rt::{Arch, Set};

use super::sorted::Sorted;

pub struct Section<'a> {
    pub name: &'a str,
    pub range: Range<u64>,
    /// Empty for one that is all zeros.
    pub bytes: &'a [u8],
    pub is_code: bool,
    /// Whether it may hold a variable or a pointer.
    pub has_state: bool,
    /// Whether it may change once the loader is done.
    pub is_variable: bool,
}

pub struct Export<'a> {
    pub address: u64,
    pub name: std::borrow::Cow<'a, [u8]>,
}

/// What each format's reader finds.
#[derive(Default)]
pub struct Tables<'a> {
    /// Functions whose ends are known.
    pub bounds: Vec<Range<u64>>,
    /// More functions.
    pub starts: Vec<u64>,
    /// Those whose symbols are mangled as Rust's are, sorted.
    pub rust: Vec<u64>,
    /// Each word that points into the image, and where to.
    pub pointers: Vec<(u64, u64)>,
    /// Each word that the loader points at another file's symbol.
    pub imports: HashMap<u64, &'a [u8]>,
    /// What the loader runs, and what to call it.
    pub entries: Vec<(u64, &'static str)>,
    pub exports: Vec<Export<'a>>,
    /// Functions that choose the target of an ifunc.
    pub resolvers: Vec<u64>,
    pub is_library: bool,
    /// Whether code may hold addresses as plain numbers.
    pub is_fixed: bool,
    /// What the loader itself insists on.
    pub isa_note: Set,
}

pub struct Image<'a> {
    pub arch: Arch,
    pub is_windows: bool,
    pub is_go: bool,
    /// Sorted, and apart from each other.
    pub sections: Vec<Section<'a>>,
    pub tables: Tables<'a>,
    /// The first halves of `tables.pointers`.
    pub slots: Sorted,
    /// Where the words are that only the loader writes.
    constants: Vec<Range<u64>>,
}

impl<'a> Image<'a> {
    pub fn new(arch: Arch, is_windows: bool, sections: Vec<Section<'a>>) -> Image<'a> {
        let (is_go, tables, slots, constants) = Default::default();
        Image { arch, is_windows, is_go, sections, tables, slots, constants }
    }

    pub fn with_tables(mut self, mut tables: Tables<'a>) -> Image<'a> {
        tables.pointers.sort_by_key(|&(slot, _)| slot);
        tables.pointers.dedup_by_key(|&mut (slot, _)| slot);
        self.slots = Sorted::new(tables.pointers.iter().map(|&(slot, _)| slot).collect());
        for section in &mut self.sections {
            let last_slot =
                self.slots.floor(section.range.end - 1).map(|index| self.slots.addresses[index]);
            section.has_state |= last_slot >= Some(section.range.start);
        }
        let is_table = |section: &&Section| {
            [".got", ".got.plt", "__got", "__la_symbol_ptr"].contains(&section.name)
        };
        self.constants = self
            .sections
            .iter()
            .filter(is_table)
            .map(|section| section.range.clone())
            .take(8)
            .collect();
        self.tables = tables;
        self
    }

    pub fn section(&self, address: u64) -> Option<&Section<'a>> {
        let after = self.sections.partition_point(|section| section.range.start <= address);
        self.sections[..after].last().filter(|section| address < section.range.end)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.section(address).is_some_and(|section| section.is_code)
    }

    /// From `address` to the end of its section.
    pub fn bytes(&self, address: u64) -> &'a [u8] {
        self.section(address)
            .and_then(|section| section.bytes.get((address - section.range.start) as usize..))
            .unwrap_or_default()
    }

    /// The address in `slot` when the program starts.
    pub fn pointer(&self, slot: u64) -> Option<u64> {
        self.slots.find(slot).map(|index| self.tables.pointers[index].1)
    }

    /// Whether it is in the GOT.
    pub fn is_in_table(&self, address: u64) -> bool {
        self.constants.iter().any(|table| table.contains(&address))
    }

    /// What a load from `slot` always gives. An import is known by its slot's own address.
    pub fn constant(&self, slot: u64) -> Option<u64> {
        if !self.is_windows && !self.is_in_table(slot) {
            return None;
        }
        self.pointer(slot)
            .filter(|_| !self.is_windows)
            .or_else(|| self.tables.imports.contains_key(&slot).then_some(slot))
    }

    /// For formats that do not list their pointers: every aligned word that `decode` puts in the image.
    pub(super) fn scan_for_pointers(&self, decode: impl Fn(u64) -> u64) -> Vec<(u64, u64)> {
        let holds_data = |section: &&Section| {
            !section.is_code
                && !["eh_frame", ".rela", "sym", "pdata", "hash"]
                    .iter()
                    .any(|part| section.name.contains(part))
        };
        let all = self
            .sections
            .iter()
            .filter(holds_data)
            .flat_map(|section| words(section.bytes).zip((section.range.start..).step_by(8)));
        all.map(|(word, slot)| (slot, decode(word)))
            .filter(|&(_, target)| self.section(target).is_some())
            .collect()
    }
}

pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}
