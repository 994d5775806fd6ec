//! A DLL's lists of constructors and its exports.

use super::export::{Export, name_at};
use crate::platform::os::__ImageBase;

const PAGE_READWRITE: u32 = 0x04;
const PAGE_EXECUTE_READWRITE: u32 = 0x40;
const ANY_EXECUTE: u32 = 0xf0;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn VirtualProtect(start: *mut u8, length: usize, protection: u32, old: &mut u32) -> i32;
    fn VirtualQuery(address: *mut u8, region: &mut Region, size: usize) -> usize;
}

/// `MEMORY_BASIC_INFORMATION`
#[derive(Default)]
#[repr(C)]
struct Region {
    start_and_size: [usize; 4],
    state: u32,
    protection: u32,
    kind: u32,
}

unsafe extern "C" {
    /// The C runtime calls the non-null entries between these two.
    static mut __xc_a: usize;
    static mut __xc_z: usize;
    /// GCC's lists start with -1 and end in null.
    #[cfg(target_env = "gnu")]
    static mut __CTOR_LIST__: usize;
    #[cfg(target_env = "gnu")]
    static mut __DTOR_LIST__: usize;
}

/// # Safety
/// `place` is in this DLL, and may take the value.
unsafe fn overwrite<T>(place: *mut T, value: T) -> bool {
    let (mut region, mut old) = (Region::default(), 0);
    // SAFETY: the page loses no access, and the caller vouches for the place.
    unsafe {
        VirtualQuery(place.cast(), &mut region, size_of::<Region>());
        // MinGW may keep its lists among the code. Hardened hosts forbid making code writable.
        let is_code = region.protection & ANY_EXECUTE != 0;
        let writable = if is_code { PAGE_EXECUTE_READWRITE } else { PAGE_READWRITE };
        let is_writable = VirtualProtect(place.cast(), size_of::<T>(), writable, &mut old) != 0;
        if is_writable {
            place.write_volatile(value);
            VirtualProtect(place.cast(), size_of::<T>(), old, &mut 0);
        }
        is_writable
    }
}

/// Keeps the C++ constructors from running, and the destructors. False if it could not.
///
/// # Safety
/// The DLL is being loaded, and none of its code that needs those functions will run.
pub unsafe fn skip_constructors() -> bool {
    let mut entry = &raw mut __xc_a;
    // SAFETY: each is an entry of its list, for which null is a valid value.
    unsafe {
        #[cfg(target_env = "gnu")]
        for list in [&raw mut __DTOR_LIST__, &raw mut __CTOR_LIST__] {
            if !overwrite(list.wrapping_add(1), 0) {
                return false;
            }
        }
        while entry < &raw mut __xc_z {
            if !overwrite(entry, 0) {
                return false;
            }
            entry = entry.wrapping_add(1);
        }
    }
    true
}

pub fn for_each_export(visit: &mut dyn FnMut(Export)) {
    const E_LFANEW: u32 = 0x3c;
    const EXPORT_DIRECTORY: u32 = 24 + if cfg!(target_pointer_width = "64") { 112 } else { 96 };
    let base = (&raw const __ImageBase).cast_mut();
    let at = |offset: u32| base.wrapping_add(offset as usize);
    // SAFETY: the loader has mapped the headers and the export tables, whose layout PE fixes.
    // Whoever redirects an export vouches for its new address.
    unsafe {
        let word = |offset: u32| at(offset).cast::<u32>().read_unaligned();
        let directory = word(word(E_LFANEW) + EXPORT_DIRECTORY);
        if directory == 0 {
            return;
        }
        let (functions, names, ordinals) =
            (word(directory + 28), word(directory + 32), word(directory + 36));
        for index in 0..word(directory + 24) {
            let entry = functions + 4 * u32::from(at(ordinals + 2 * index).cast::<u16>().read());
            visit(Export {
                name: name_at(at(word(names + 4 * index))),
                address: at(word(entry)).cast(),
                write: &|to| overwrite(at(entry).cast(), (to.addr() - base.addr()) as u32),
            });
        }
    }
}
