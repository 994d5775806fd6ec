//! An executable or library as it lies in memory, whatever its format.

mod elf;
mod go;
mod macho;
mod memory;
mod pe;
mod sorted;

use anyhow::{Result, bail, ensure};
use cpuguard_rt::Arch;
use object::{Architecture, BinaryFormat, File, Object, ObjectKind, ObjectSection, SectionKind};

pub use memory::{Export, Image, Section, Tables};
pub use sorted::Sorted;

/// Real images lie far below this, and sums of addresses cannot overflow.
const HIGHEST_ADDRESS: u64 = 1 << 56;

pub fn architecture(file: &File) -> Option<Arch> {
    match file.architecture() {
        Architecture::X86_64 => Some(Arch::X86_64),
        Architecture::Aarch64 if file.is_little_endian() => Some(Arch::Aarch64),
        _ => None,
    }
}

pub fn read<'a>(file: &File<'a>) -> Result<Image<'a>> {
    let Some(arch) = architecture(file) else {
        bail!("its code is for {:?}, and only x86-64 and AArch64 can be read", file.architecture())
    };
    ensure!(
        file.kind() != ObjectKind::Relocatable,
        "it is not linked yet: give the program or shared library that it goes into"
    );
    let mut image = Image::new(arch, file.format() == BinaryFormat::Pe, sections(file)?);
    image.is_go = image.sections.iter().any(|section| go::starts_section(section.bytes));
    let tables = match file {
        File::Elf64(elf) => elf::read(elf, &image),
        File::Pe64(pe) => pe::read(pe, &image),
        File::MachO64(macho) => macho::read(macho, &image),
        _ => bail!("its format does not suit its architecture"),
    }
    .map_err(|error| error.context("it is damaged"))?;

    let mut image = image.with_tables(tables);
    let of_go = image.is_go.then(|| go::bounds(&image)).flatten();
    image.tables.bounds.extend(of_go.into_iter().flatten());
    Ok(image)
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
        let is_variable = has_state
            && ![".data.rel.ro", ".got", "__const", "__got"].iter().any(|it| name.starts_with(it));
        let range = start..start + size;
        sections.push(Section { name, range, bytes, is_code, has_state, is_variable });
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
