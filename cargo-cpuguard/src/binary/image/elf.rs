//! ELF.

use anyhow::{Result, ensure};
use cpuguard_rt::Set;
use gimli::{BaseAddresses, CieOrFde, EhFrame, UnwindSection};
use object::read::elf::{Dyn, ElfFile64, ProgramHeader, Rela, SectionHeader};
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationFlags,
    RelocationTarget, SymbolKind, elf,
};

use super::memory::{Export, Image, Tables, words};
use crate::binary::symbols::is_rust;

pub fn read<'a>(file: &ElfFile64<'a>, image: &Image<'a>) -> Result<Tables<'a>> {
    let mut tables =
        Tables { is_fixed: file.kind() == ObjectKind::Executable, ..Tables::default() };
    // As the loader does. patchelf can leave junk in the first section header.
    let (endian, mut segments) = (file.endian(), file.elf_program_headers().iter());
    let entries =
        segments.find_map(|it| it.dynamic(endian, file.data()).transpose()).transpose()?;
    let entries = entries.unwrap_or_default().iter().map(|it| (it.d_tag(endian), it.d_val(endian)));
    let entries = entries.take_while(|entry| entry.0 != elf::DT_NULL);
    let dynamic = |tag| entries.clone().find(|entry| entry.0 == tag).map(|entry| entry.1);
    let is_pie = file.section_by_name(".interp").is_some()
        || dynamic(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0);
    tables.is_library = !tables.is_fixed && (!is_pie || dynamic(elf::DT_SONAME).is_some());

    unwind_tables(image, &mut tables)?;
    for symbol in file
        .symbols()
        .chain(file.dynamic_symbols())
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
    {
        tables.rust.extend(is_rust(symbol.name_bytes()?).then_some(symbol.address()));
        match symbol.size() {
            0 => tables.starts.push(symbol.address()),
            size => tables.bounds.push(symbol.address()..symbol.address().saturating_add(size)),
        }
    }
    for symbol in
        file.dynamic_symbols().filter(|symbol| !symbol.is_undefined() && symbol.is_global())
    {
        tables
            .exports
            .push(Export { address: symbol.address(), name: symbol.name_bytes()?.into() });
        if symbol.elf_symbol().st_type() == elf::STT_GNU_IFUNC {
            tables.resolvers.push(symbol.address());
        }
    }
    tables.rust.sort_unstable();
    relocations(file, image, &mut tables)?;

    tables.entries.extend((!tables.is_library).then(|| (file.entry(), "entry point")));
    for (slot, target) in &tables.pointers {
        match image.section(*slot).map(|section| section.name) {
            Some(".preinit_array" | ".init_array" | ".ctors") => {
                tables.entries.push((*target, "initialiser"))
            }
            Some(".fini_array" | ".dtors") => tables.entries.push((*target, "destructor")),
            // Code reads each thread's copy, and so never refers to these slots.
            Some(".tdata") => tables.entries.push((*target, "thread-local variable")),
            _ => {}
        }
    }
    tables.entries.extend(
        [elf::DT_INIT, elf::DT_FINI].iter().filter_map(|&tag| Some((dynamic(tag)?, "initialiser"))),
    );
    tables.entries.extend(tables.resolvers.iter().map(|&resolver| (resolver, "ifunc resolver")));
    tables.isa_note = isa_note(file, image)?;
    Ok(tables)
}

fn unwind_tables(image: &Image, tables: &mut Tables) -> Result<()> {
    let Some(section) = image.sections.iter().find(|section| section.name == ".eh_frame") else {
        return Ok(());
    };
    let (frames, bases) = (
        EhFrame::new(section.bytes, gimli::LittleEndian),
        BaseAddresses::default().set_eh_frame(section.range.start),
    );
    let (mut entries, mut common) = (frames.entries(&bases), std::collections::HashMap::new());
    while let Some(entry) = entries.next()? {
        let frame = match entry {
            CieOrFde::Cie(cie) => {
                common.insert(cie.offset(), cie);
                continue;
            }
            CieOrFde::Fde(frame) => frame.parse(|_, _, offset| {
                common.get(&offset.0).cloned().ok_or(gimli::Error::UnsupportedOffset)
            })?,
        };
        // One entry covers all the stubs of a PLT.
        if image
            .section(frame.initial_address())
            .is_some_and(|section| !section.name.contains("plt"))
        {
            tables.bounds.push(frame.initial_address()..frame.end_address());
        }
    }
    Ok(())
}

fn relocations<'a>(file: &ElfFile64<'a>, image: &Image<'a>, tables: &mut Tables<'a>) -> Result<()> {
    // Tables that share their bytes would multiply the work.
    let is_table =
        |kind| [elf::SHT_REL, elf::SHT_RELA, elf::SHT_RELR, elf::SHT_CREL].contains(&kind);
    let headers = file.elf_section_table().iter().filter(|it| is_table(it.sh_type(file.endian())));
    let size = headers.map(|it| it.sh_size(file.endian())).fold(0, u64::saturating_add);
    ensure!(size <= file.data().len() as u64, "its tables of relocations overlap");
    let mut room = file.data().len() / 8;

    let (is_arm, symbols) = (!image.arch.is_x86(), file.dynamic_symbol_table());
    let ifunc = if is_arm { elf::R_AARCH64_IRELATIVE } else { elf::R_X86_64_IRELATIVE };
    let relative = if is_arm { elf::R_AARCH64_RELATIVE } else { elf::R_X86_64_RELATIVE };
    for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let (addend, RelocationFlags::Elf { r_type }) =
            (relocation.addend() as u64, relocation.flags())
        else {
            continue;
        };
        if r_type == ifunc {
            tables.resolvers.push(addend);
        }
        match (relocation.target(), &symbols) {
            _ if r_type == ifunc || r_type == relative => tables.pointers.push((slot, addend)),
            (RelocationTarget::Symbol(index), Some(symbols)) => {
                match symbols.symbol_by_index(index)? {
                    symbol if symbol.is_undefined() => {
                        _ = tables.imports.insert(slot, symbol.name_bytes()?)
                    }
                    symbol if symbol.kind() == SymbolKind::Tls => {}
                    symbol => tables.pointers.push((slot, symbol.address().wrapping_add(addend))),
                }
            }
            _ => {}
        }
    }
    let (endian, data) = (file.endian(), file.data());
    for section in file.sections() {
        let header = section.elf_section_header();
        // A static program applies these itself, and has no dynamic relocations.
        if matches!(section.name(), Ok(".rela.plt" | ".rela.iplt"))
            && let Some((entries, _)) = header.rela(endian, data)?
        {
            for entry in entries.iter().filter(|entry| entry.r_type(endian, false) == ifunc) {
                let resolver = entry.r_addend(endian) as u64;
                tables.resolvers.push(resolver);
                tables.pointers.push((entry.r_offset(endian), resolver));
            }
        }
        let packed = header.relr(endian, data)?.into_iter().flatten();
        let slots = packed.take(room).inspect(|_| room -= 1);
        tables
            .pointers
            .extend(slots.filter_map(|slot| Some((slot, words(image.bytes(slot)).next()?))));
    }
    if tables.is_fixed {
        let scanned = image.scan_for_pointers(|word| word);
        tables
            .pointers
            .extend(scanned.into_iter().filter(|(slot, _)| !tables.imports.contains_key(slot)));
    }
    Ok(())
}

fn isa_note(file: &ElfFile64, image: &Image) -> Result<Set> {
    let Some(section) = file.section_by_name(".note.gnu.property").filter(|_| image.arch.is_x86())
    else {
        return Ok(Set::EMPTY);
    };
    let (endian, mut levels) = (file.endian(), 0);
    for note in section.elf_section_header().notes(endian, file.data())?.into_iter().flatten() {
        for property in note?.gnu_properties(endian).into_iter().flatten() {
            let property = property?;
            if property.pr_type() == elf::GNU_PROPERTY_X86_ISA_1_NEEDED {
                levels |= property.data_u32(endian)?;
            }
        }
    }
    Ok(image
        .arch
        .table()
        .level_sets
        .iter()
        .enumerate()
        .map(|(bit, level)| level.when(levels >> bit & 1 != 0))
        .collect())
}
