//! Rewrites this DLL's own tables, from its first TLS callback.

use core::ffi::CStr;
use core::ptr::{null, null_mut};

use super::os::{__ImageBase, GetCurrentProcess, GetProcAddress, Handle};
use crate::library::has_prefix;

const PAGE_EXECUTE_READWRITE: u32 = 0x40;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn VirtualProtect(start: *mut u8, length: usize, protection: u32, old: &mut u32) -> i32;
    fn K32EnumProcessModules(
        process: Handle,
        modules: *mut Handle,
        size: u32,
        needed: &mut u32,
    ) -> i32;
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
    let mut old = 0;
    // SAFETY: the page, which may hold code, loses no access, and the caller vouches for the place.
    unsafe {
        let is_writable =
            VirtualProtect(place.cast(), size_of::<T>(), PAGE_EXECUTE_READWRITE, &mut old) != 0;
        if is_writable {
            place.write_volatile(value);
            VirtualProtect(place.cast(), size_of::<T>(), old, &mut 0);
        }
        is_writable
    }
}

pub fn skip_constructors() {
    let mut entry = &raw mut __xc_a;
    // SAFETY: each is an entry of its list, for which null is a valid value.
    unsafe {
        while entry < &raw mut __xc_z {
            overwrite(entry, 0);
            entry = entry.wrapping_add(1);
        }
        #[cfg(target_env = "gnu")]
        for list in [&raw mut __CTOR_LIST__, &raw mut __DTOR_LIST__] {
            overwrite(list.wrapping_add(1), 0);
        }
    }
}

/// Points every export whose name has one of `prefixes` at `to`. False if it could change none.
pub fn redirect_exports(prefixes: &[&[u8]], to: *const ()) -> bool {
    const E_LFANEW: u32 = 0x3c;
    const EXPORT_DIRECTORY: u32 = 24 + if cfg!(target_pointer_width = "64") { 112 } else { 96 };
    let base = (&raw const __ImageBase).cast_mut();
    let at = |offset: u32| base.wrapping_add(offset as usize);
    // SAFETY: the loader has mapped the headers and the export tables, whose layout PE fixes.
    unsafe {
        let word = |offset: u32| at(offset).cast::<u32>().read_unaligned();
        let directory = word(word(E_LFANEW) + EXPORT_DIRECTORY);
        if directory == 0 {
            return false;
        }
        let (functions, names, ordinals) =
            (word(directory + 28), word(directory + 32), word(directory + 36));
        let mut done = false;
        for index in (0..word(directory + 24))
            .filter(|index| has_prefix(at(word(names + 4 * index)), prefixes))
        {
            let ordinal = u32::from(at(ordinals + 2 * index).cast::<u16>().read());
            done = overwrite(at(functions + 4 * ordinal).cast(), (to.addr() - base.addr()) as u32);
        }
        done
    }
}

/// The address of an export of the program or of any DLL that it has loaded, or null.
pub fn host_symbol(name: &CStr) -> *const () {
    let mut modules = [null_mut(); 1024];
    // SAFETY: the size is the array's, the handles are the system's and the name is terminated.
    unsafe {
        K32EnumProcessModules(
            GetCurrentProcess(),
            modules.as_mut_ptr(),
            size_of_val(&modules) as u32,
            &mut 0,
        );
        let loaded = modules.iter().take_while(|module| !module.is_null());
        loaded
            .map(|&module| GetProcAddress(module, name.as_ptr()))
            .find(|address| !address.is_null())
            .map_or(null(), |address| address.cast())
    }
}
