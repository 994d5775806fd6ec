//! A shared object's lists of constructors and its symbols.

use super::elf_object::Object;
use super::export::{Export, name_at};
use super::linux_pages::fill;

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
/// The tags of each list's address and size.
const DT_INIT_ARRAY: (usize, usize) = (25, 27);
const DT_FINI_ARRAY: (usize, usize) = (26, 28);

#[repr(C)]
struct Symbol {
    name: u32,
    #[cfg(target_pointer_width = "32")]
    value_and_size: [usize; 2],
    attributes: u16,
    section: u16,
    #[cfg(target_pointer_width = "64")]
    value_and_size: [usize; 2],
}

extern "C" fn nothing() {}

/// Keeps the remaining constructors from running, and every destructor. False if it could not.
/// glibc, musl and Android all read each entry just before they call it.
///
/// # Safety
/// The library is being loaded, and none of its code that needs those functions will run.
pub unsafe fn skip_constructors() -> bool {
    let Some(object) = Object::this() else { return false };
    let clear = |(list, size): (usize, usize)| match object.table(list).zip(object.dynamic(size)) {
        // SAFETY: they are entries of a list of functions that return nothing.
        Some((list, size)) => unsafe {
            fill(&object, list, size / size_of::<usize>(), nothing as *const () as usize)
        },
        None => true,
    };
    // Destructors go first, so that a failure never leaves them without their constructors.
    clear(DT_FINI_ARRAY) && clear(DT_INIT_ARRAY)
}

pub fn for_each_export(visit: &mut dyn FnMut(Export)) {
    let Some(object) = Object::this() else { return };
    let tables = object.table::<Symbol>(DT_SYMTAB).zip(object.table::<u8>(DT_STRTAB));
    let Some((symbols, names)) = tables else { return };
    for index in 0..object.symbol_count().unwrap_or(0) {
        // SAFETY: the index is within the table and each name within its own. Whoever redirects
        // the export vouches for its new address.
        unsafe {
            let symbol = symbols.add(index);
            let value = (&raw mut (*symbol).value_and_size).cast::<usize>();
            if (*symbol).section != 0 {
                visit(Export {
                    name: name_at(names.add((*symbol).name as usize)),
                    address: object.bias.wrapping_add(value.read()) as *const (),
                    write: &|to| fill(&object, value, 1, to.addr().wrapping_sub(object.bias)),
                });
            }
        }
    }
}
