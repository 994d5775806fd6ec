//! Rewrites this shared object's own tables, from its first constructor.

use core::ffi::{c_int, c_ulong};

use super::auxv::getauxval;
pub use super::os::host_symbol;
use crate::library::has_prefix;

const AT_PAGESZ: c_ulong = 6;
const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const PROT_WRITE: c_int = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// `DT_INIT_ARRAY` and `DT_FINI_ARRAY`, each with the tag of its size.
const FUNCTION_ARRAYS: [(usize, usize); 2] = [(25, 27), (26, 28)];

#[repr(C)]
struct Segment {
    kind: u32,
    #[cfg(target_pointer_width = "64")]
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    #[cfg(target_pointer_width = "32")]
    flags: u32,
    alignment: usize,
}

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

/// The start of `struct dl_phdr_info`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Object {
    bias: usize,
    name: usize,
    segments: *const Segment,
    count: u16,
}

unsafe extern "C" {
    safe fn dl_iterate_phdr(
        visit: extern "C" fn(&Object, usize, &mut Object) -> c_int,
        found: &mut Object,
    ) -> c_int;
    fn mprotect(page: usize, length: usize, protection: c_int) -> c_int;
}

extern "C" fn nothing() {}

impl Object {
    fn this() -> Option<Object> {
        extern "C" fn visit(object: &Object, _: usize, last: &mut Object) -> c_int {
            *last = *object;
            object.segment_at(PT_LOAD, (visit as *const ()).addr()).is_some().into()
        }
        let mut last = Object { bias: 0, name: 0, segments: core::ptr::null(), count: 0 };
        (dl_iterate_phdr(visit, &mut last) != 0).then_some(last)
    }

    fn segments(&self) -> &[Segment] {
        // SAFETY: the loader keeps the program headers for as long as the object is loaded.
        unsafe { core::slice::from_raw_parts(self.segments, self.count.into()) }
    }

    fn segment_at(&self, kind: u32, address: usize) -> Option<&Segment> {
        let holds = |segment: &&Segment| {
            address.wrapping_sub(self.bias).wrapping_sub(segment.address) < segment.size
        };
        self.segments().iter().filter(|segment| segment.kind == kind).find(holds)
    }

    fn dynamic(&self, tag: usize) -> Option<usize> {
        let segment = self.segments().iter().find(|segment| segment.kind == PT_DYNAMIC)?;
        let start = self.bias.wrapping_add(segment.address) as *const [usize; 2];
        // SAFETY: the segment is mapped, and is an array of tags and values.
        let entries =
            unsafe { core::slice::from_raw_parts(start, segment.size / size_of::<[usize; 2]>()) };
        entries
            .iter()
            .take_while(|entry| entry[0] != 0)
            .find(|entry| entry[0] == tag)
            .map(|entry| entry[1])
    }

    /// glibc relocates some of these entries in place, and other loaders none.
    fn table<T>(&self, tag: usize) -> Option<*mut T> {
        let value = self.dynamic(tag)?;
        Some(if self.segment_at(PT_LOAD, value).is_some() {
            value
        } else {
            value.wrapping_add(self.bias)
        } as *mut T)
    }

    /// # Safety
    /// `word` is a word of this object that may take the value.
    unsafe fn overwrite(&self, word: *mut usize, value: usize) -> Option<()> {
        let page_size = getauxval(AT_PAGESZ) as usize;
        let page = word.addr() & page_size.wrapping_neg();
        let flags = self.segment_at(PT_LOAD, word.addr())?.flags as c_int;
        // A page that only starts in RELRO stays writable.
        let is_relro = self.segment_at(PT_GNU_RELRO, page + page_size - 1).is_some();
        let protection =
            flags >> 2 & 1 | if is_relro { 0 } else { flags & PROT_WRITE } | (flags & 1) << 2;
        // SAFETY: the page loses no access at any point, and the caller vouches for the word.
        unsafe {
            (mprotect(page, page_size, protection | PROT_WRITE) == 0).then_some(())?;
            word.write_volatile(value);
            mprotect(page, page_size, protection);
        }
        Some(())
    }

    /// ELF states the number of symbols only through its hash tables.
    fn symbol_count(&self) -> Option<usize> {
        // SAFETY: the tables are as the loader itself reads them.
        unsafe {
            let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
                return Some(*self.table::<u32>(DT_HASH)?.add(1) as usize);
            };
            let [bucket_count, first_hashed, filter_words] =
                table.cast::<[u32; 3]>().read().map(|field| field as usize);
            let buckets = table.add(4).cast::<usize>().add(filter_words).cast::<u32>();
            let mut last = (0..bucket_count).map(|bucket| *buckets.add(bucket) as usize).max()?;
            while *buckets.add(bucket_count + last.checked_sub(first_hashed)?) & 1 == 0 {
                last += 1;
            }
            Some(last + 1)
        }
    }
}

/// Loaders read each entry just before they call it.
pub fn skip_constructors() {
    let Some(object) = Object::this() else { return };
    for &(array, size) in &FUNCTION_ARRAYS {
        let Some((array, size)) = object.table::<usize>(array).zip(object.dynamic(size)) else {
            continue;
        };
        for index in 0..size / size_of::<usize>() {
            // SAFETY: it is an entry of an array of functions that return nothing.
            unsafe { object.overwrite(array.add(index), nothing as *const () as usize) };
        }
    }
}

/// Points every export whose name has one of `prefixes` at `to`. False if it could change none.
pub fn redirect_exports(prefixes: &[&[u8]], to: *const ()) -> bool {
    let redirect = || {
        let object = Object::this()?;
        let (symbols, names) = (object.table::<Symbol>(DT_SYMTAB)?, object.table::<u8>(DT_STRTAB)?);
        let mut done = None;
        for index in 0..object.symbol_count()? {
            // SAFETY: the index is within the table, and each name within its own.
            unsafe {
                let symbol = symbols.add(index);
                if (*symbol).section != 0
                    && has_prefix(names.add((*symbol).name as usize), prefixes)
                {
                    done = object.overwrite(
                        (&raw mut (*symbol).value_and_size).cast(),
                        to.addr().wrapping_sub(object.bias),
                    );
                }
            }
        }
        done
    };
    redirect().is_some()
}
