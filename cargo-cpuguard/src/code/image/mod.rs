//! An executable or library as it lies in memory, whatever its format.

mod elf;
mod macho;
mod pe;

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use cpuguard_rt::{Arch, Set};
use object::{Architecture, BinaryFormat, File, Object, ObjectKind, ObjectSection, SectionKind};

use super::sorted::Sorted;

/// Real images lie far below this, and sums of addresses cannot overflow.
const HIGHEST_ADDRESS: u64 = 1 << 56;

pub struct Section<'a> {
    pub name: &'a str,
    pub range: Range<u64>,
    /// Empty for one that is all zeros.
    pub bytes: &'a [u8],
    pub is_code: bool,
    /// Whether it may hold a variable or a pointer.
    pub has_state: bool,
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
    /// Sorted, and apart from each other.
    pub sections: Vec<Section<'a>>,
    pub tables: Tables<'a>,
    /// The first halves of `tables.pointers`.
    pub slots: Sorted,
    /// Where the words are that only the loader writes.
    constants: Vec<Range<u64>>,
}

pub fn architecture(file: &File) -> Option<Arch> {
    match file.architecture() {
        Architecture::X86_64 => Some(Arch::X86_64),
        Architecture::Aarch64 if file.is_little_endian() => Some(Arch::Aarch64),
        _ => None,
    }
}

impl<'a> Image<'a> {
    pub fn new(file: &File<'a>) -> Result<Image<'a>> {
        let Some(arch) = architecture(file) else {
            bail!(
                "its code is for {:?}, and only x86-64 and AArch64 can be read",
                file.architecture()
            )
        };
        ensure!(
            file.kind() != ObjectKind::Relocatable,
            "it is not linked yet: give the program or shared library that it goes into"
        );
        let mut image = Image {
            arch,
            is_windows: file.format() == BinaryFormat::Pe,
            sections: sections(file)?,
            tables: Tables::default(),
            slots: Sorted::default(),
            constants: Vec::new(),
        };
        let mut tables = match file {
            File::Elf64(elf) => elf::read(elf, &image),
            File::Pe64(pe) => pe::read(pe, &image),
            File::MachO64(macho) => macho::read(macho, &image),
            _ => bail!("its format does not suit its architecture"),
        }
        .map_err(|error| error.context("it is damaged"))?;

        tables.pointers.sort_by_key(|&(slot, _)| slot);
        tables.pointers.dedup_by_key(|&mut (slot, _)| slot);
        image.slots = Sorted::new(tables.pointers.iter().map(|&(slot, _)| slot).collect());
        for section in &mut image.sections {
            let last_slot =
                image.slots.floor(section.range.end - 1).map(|index| image.slots.addresses[index]);
            section.has_state |= last_slot >= Some(section.range.start);
        }
        let is_table = |section: &&Section| {
            [".got", ".got.plt", "__got", "__la_symbol_ptr"].contains(&section.name)
        };
        image.constants = image
            .sections
            .iter()
            .filter(is_table)
            .map(|section| section.range.clone())
            .take(8)
            .collect();
        image.tables = tables;
        Ok(image)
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

    /// What a load from `slot` always gives. An import is known by its slot's own address.
    pub fn constant(&self, slot: u64) -> Option<u64> {
        if !self.is_windows && !self.constants.iter().any(|table| table.contains(&slot)) {
            return None;
        }
        let pointer = self.slots.find(slot).filter(|_| !self.is_windows);
        pointer
            .map(|index| self.tables.pointers[index].1)
            .or_else(|| self.tables.imports.contains_key(&slot).then_some(slot))
    }

    /// For formats that do not list their pointers: every aligned word that `decode` puts in the image.
    fn scan_for_pointers(&self, decode: impl Fn(u64) -> u64) -> Vec<(u64, u64)> {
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

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

fn sections<'a>(file: &File<'a>) -> Result<Vec<Section<'a>>> {
    let (mut sections, mut extents) = (Vec::new(), Vec::new());
    for section in file.sections() {
        let (kind, start) = (section.kind(), section.address());
        let is_loaded = start != 0
            && section.size() != 0
            && !matches!(kind, SectionKind::UninitializedTls | SectionKind::Debug);
        let name = section.name().unwrap_or_default();
        if !is_loaded || name.starts_with(".debug") {
            continue;
        }
        let bytes = section
            .data()
            .map_err(|error| anyhow::anyhow!("it is damaged or cut short: {error}"))?;
        ensure!(
            start.saturating_add(section.size()) < HIGHEST_ADDRESS,
            "it is damaged: a section lies outside memory"
        );
        extents.extend(section.file_range().filter(|_| !bytes.is_empty()));
        let is_code = (kind == SectionKind::Text || ["__stubs", "__stub_helper"].contains(&name))
            && !bytes.is_empty();
        let size = if is_code { bytes.len() as u64 } else { section.size() };
        let has_state = !is_code
            && !matches!(
                kind,
                SectionKind::ReadOnlyData | SectionKind::ReadOnlyString | SectionKind::Metadata
            );
        sections.push(Section { name, range: start..start + size, bytes, is_code, has_state });
    }
    extents.sort();
    ensure!(
        extents.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0),
        "it is damaged: its sections overlap"
    );
    sections.sort_by_key(|section| section.range.start);
    sections.dedup_by(|later, earlier| later.range.start < earlier.range.end);
    ensure!(
        sections.iter().any(|section| section.is_code),
        "it has no code section: it is packed, or its section headers were removed"
    );
    Ok(sections)
}
