//! Finds the tables of the ELF object that holds this code.

use core::ffi::c_int;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
pub const PROT_WRITE: c_int = 2;
const DT_HASH: usize = 4;
const DT_GNU_HASH: usize = 0x6fff_fef5;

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

/// The start of `struct dl_phdr_info`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Object {
    pub bias: usize,
    name: usize,
    segments: *const Segment,
    count: u16,
}

unsafe extern "C" {
    safe fn dl_iterate_phdr(
        visit: extern "C" fn(&Object, usize, &mut Object) -> c_int,
        found: &mut Object,
    ) -> c_int;
}

impl Object {
    pub fn this() -> Option<Object> {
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

    pub fn dynamic(&self, tag: usize) -> Option<usize> {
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
    pub fn table<T>(&self, tag: usize) -> Option<*mut T> {
        let value = self.dynamic(tag)?;
        Some(if self.segment_at(PT_LOAD, value).is_some() {
            value
        } else {
            value.wrapping_add(self.bias)
        } as *mut T)
    }

    /// The `PROT_` bits of the page whose last byte is `end` and which holds `address`.
    pub fn protection(&self, address: usize, end: usize) -> Option<c_int> {
        let flags = self.segment_at(PT_LOAD, address)?.flags as c_int;
        // A page that only starts in RELRO stays writable.
        let is_relro = self.segment_at(PT_GNU_RELRO, end).is_some();
        Some(flags >> 2 & 1 | if is_relro { 0 } else { flags & PROT_WRITE } | (flags & 1) << 2)
    }

    /// ELF states the number of symbols only through its hash tables.
    pub fn symbol_count(&self) -> Option<usize> {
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
