//! Mach-O.

use anyhow::Result;
use object::read::macho::{MachOFile64, Section};
use object::{
    Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol, SymbolIndex, SymbolScope, macho,
};

use super::memory::{Export, Image, Tables, words};

pub fn read<'a>(file: &MachOFile64<'a>, image: &Image<'a>) -> Result<Tables<'a>> {
    let endian = file.endian();
    let base = file
        .segments()
        .find(|segment| segment.name() == Ok(Some("__TEXT")))
        .map_or(0, |segment| segment.address());
    let mut tables =
        Tables { is_library: file.kind() != ObjectKind::Executable, ..Tables::default() };

    // A chained fixup keeps its target, an address or an offset, in 36 bits. Its top bit marks an import.
    let target = |word: u64| match word & ((1 << 36) - 1) {
        _ if word >> 63 != 0 || word >> 36 & 0x7fff != 0 => 0,
        offset if offset < base => base.wrapping_add(offset),
        address => address,
    };
    tables.pointers = image.scan_for_pointers(target);
    let data_sections =
        file.sections().filter(|section| section.segment_name() != Ok(Some("__TEXT")));
    let first_data = data_sections.map(|section| section.address()).min().unwrap_or(u64::MAX);
    tables.pointers.retain(|&(slot, _)| slot >= first_data);

    let (mut commands, mut indirect) = (file.macho_load_commands()?, &[][..]);
    while let Some(command) = commands.next()? {
        if let Some(main) = command.entry_point()? {
            tables.entries.push((base.wrapping_add(main.entryoff.get(endian)), "entry point"));
        } else if let Some(table) = command.dysymtab()? {
            indirect = table.indirect_symbols(endian, file.data())?;
        } else if let object::read::macho::LoadCommandVariant::LinkeditData(data) =
            command.variant()?
            && command.cmd() == macho::LC_FUNCTION_STARTS
        {
            tables.starts =
                data.function_starts(endian, file.data(), base)?.collect::<Result<_, _>>()?;
        }
    }
    // Before macOS 10.8 the entry point was a thread's state.
    tables.entries.extend(
        (tables.entries.is_empty() && !tables.is_library).then(|| (file.entry(), "entry point")),
    );

    for section in file.sections() {
        match section.name().unwrap_or_default() {
            "__got" | "__la_symbol_ptr" => {
                let symbols = section.macho_section().indirect_symbols(endian, indirect)?;
                for (index, slot) in symbols.iter().zip(0..) {
                    let Ok(symbol) =
                        file.symbol_by_index(SymbolIndex(index.get(endian).0 as usize))
                    else {
                        continue;
                    };
                    let (slot, name) =
                        (section.address().wrapping_add(8 * slot), symbol.name_bytes()?);
                    match symbol.is_undefined() {
                        true => {
                            _ = tables.imports.insert(slot, name.strip_prefix(b"_").unwrap_or(name))
                        }
                        false => tables.pointers.push((slot, symbol.address())),
                    }
                }
            }
            "__init_offsets" => {
                let offsets = section
                    .data()?
                    .as_chunks()
                    .0
                    .iter()
                    .map(|offset| u64::from(u32::from_le_bytes(*offset)));
                tables
                    .entries
                    .extend(offsets.map(|offset| (base.wrapping_add(offset), "initialiser")));
            }
            "__mod_init_func" => tables
                .entries
                .extend(words(section.data()?).map(|word| (target(word), "initialiser"))),
            _ => {}
        }
    }
    tables.pointers.retain(|(slot, _)| !tables.imports.contains_key(slot));
    for symbol in file
        .symbols()
        .filter(|symbol| symbol.is_definition() && symbol.scope() == SymbolScope::Dynamic)
    {
        let name = symbol.name_bytes()?;
        tables.exports.push(Export {
            address: symbol.address(),
            name: name.strip_prefix(b"_").unwrap_or(name).into(),
        });
    }
    Ok(tables)
}
