//! PE.

use anyhow::Result;
use object::read::pe::{Import, PeFile64};
use object::{ExportTarget, LittleEndian as LE, Object, ObjectKind, pe};

use super::memory::{Export, Image, Tables, words};

pub fn read<'a>(file: &PeFile64<'a>, image: &Image<'a>) -> Result<Tables<'a>> {
    let base = file.relative_address_base();
    let directory = |index| {
        let entry = file.data_directory(index)?;
        image
            .bytes(base.wrapping_add(entry.virtual_address.get(LE).into()))
            .get(..entry.size.get(LE) as usize)
    };
    let at = |offset: &[u8; 4]| base.wrapping_add(u32::from_le_bytes(*offset).into());
    let mut tables = Tables {
        is_library: file.kind() == ObjectKind::Dynamic,
        pointers: image.scan_for_pointers(|word| word),
        ..Tables::default()
    };

    let unwind =
        directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION).unwrap_or_default().as_chunks::<4>().0;
    if image.arch.is_x86() {
        const CHAINED: u8 = 4 << 3;
        for [start, end, info] in unwind.as_chunks().0 {
            // A chained entry goes on with the function before it.
            let is_chained =
                image.bytes(at(info)).first().is_some_and(|flags| flags & CHAINED != 0);
            match tables.bounds.last_mut().filter(|last| is_chained && last.end == at(start)) {
                Some(last) => last.end = at(end),
                None => tables.bounds.push(at(start)..at(end)),
            }
        }
    } else {
        tables.starts.extend(unwind.iter().step_by(2).map(at));
    }

    tables.entries.push((file.entry(), "entry point"));
    let callbacks =
        directory(pe::IMAGE_DIRECTORY_ENTRY_TLS).and_then(|tls| words(tls).nth(3)).unwrap_or(0);
    tables.entries.extend(
        words(image.bytes(callbacks))
            .take_while(|&callback| callback != 0)
            .map(|callback| (callback, "initialiser")),
    );
    tables.entries.extend(image.sections.iter().flat_map(|it| gnu_constructors(image, it.bytes)));
    for export in file.exports()? {
        let export = export?;
        if let ExportTarget::Address { address } = export.target() {
            tables
                .exports
                .push(Export { address, name: export.into_name().into_name().unwrap_or_default() });
        }
    }

    if let Some(imports) = file.import_table()? {
        let mut room = file.data().len() / 8;
        for library in imports.descriptors()? {
            let library = library?;
            let (slots, names) =
                (library.first_thunk.get(LE), library.original_first_thunk.get(LE));
            let (mut thunks, mut slot) = (
                imports.thunks(if names == 0 { slots } else { names })?,
                base.wrapping_add(slots.into()),
            );
            while let Some(thunk) = thunks.next::<pe::ImageNtHeaders64>()?.filter(|_| room > 0) {
                let name = match imports.import::<pe::ImageNtHeaders64>(thunk)? {
                    Import::Name(_, name) => name,
                    Import::Ordinal(_) => &[],
                };
                tables.imports.insert(slot, name);
                (slot, room) = (slot.wrapping_add(8), room - 1);
            }
        }
    }
    Ok(tables)
}

/// MinGW's runtime walks two lists that no header names, of constructors and then of destructors.
/// Each is -1, the addresses, and 0.
fn gnu_constructors(image: &Image, bytes: &[u8]) -> Vec<(u64, &'static str)> {
    let list = |start: usize, kind| {
        let mut rest = words(bytes.get(8 * start..)?);
        rest.next().filter(|&first| first == u64::MAX)?;
        let functions =
            Vec::from_iter(rest.take_while(|&it| image.is_code(it)).map(|it| (it, kind)));
        (words(&bytes[8 * start..]).nth(1 + functions.len()) == Some(0)).then_some(functions)
    };
    let both = |start: usize| {
        let constructors = list(start, "initialiser").filter(|all| !all.is_empty())?;
        let destructors = list(start + constructors.len() + 2, "destructor")?;
        Some([constructors, destructors].concat())
    };
    let starts = words(bytes).enumerate().filter(|(_, word)| *word == u64::MAX);
    starts.filter_map(|(start, _)| both(start)).next().unwrap_or_default()
}
