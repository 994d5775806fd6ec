//! Writes to pages that the loader has made read-only.

use core::ffi::{c_int, c_ulong, c_void};

use super::elf_object::{Object, PROT_WRITE};
use crate::platform::os::{close, getauxval, memory_file};

const AT_PAGESZ: c_ulong = 6;
const PRIVATE_AND_FIXED: c_int = 0x2 | 0x10;
const WORD: usize = size_of::<usize>();

unsafe extern "C" {
    fn mprotect(page: usize, length: usize, protection: c_int) -> c_int;
    fn mmap(
        at: usize,
        length: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> usize;
    fn write(descriptor: c_int, bytes: *const c_void, length: usize) -> isize;
}

struct Page {
    start: usize,
    size: usize,
    protection: c_int,
}

/// Sets `count` words to `value`. False if any could not be set.
///
/// # Safety
/// They are words of `object` that may take the value, and no other thread is using it yet.
pub unsafe fn fill(object: &Object, first: *mut usize, count: usize, value: usize) -> bool {
    let size = getauxval(AT_PAGESZ) as usize;
    let (mut from, end) = (first.addr(), first.addr() + count * WORD);
    while from < end {
        let start = from & size.wrapping_neg();
        let Some(protection) = object.protection(from, start + size - 1) else { return false };
        let (page, to) = (Page { start, size, protection }, end.min(start + size));
        // SAFETY: the caller vouches for the words, and these are the ones in this page.
        if !unsafe { page.unlock_and_fill(from, to, value) || page.replace(from, to, value) } {
            return false;
        }
        from = to;
    }
    true
}

impl Page {
    /// # Safety
    /// The words in `from..to` are in this page, and may take the value.
    unsafe fn unlock_and_fill(&self, from: usize, to: usize, value: usize) -> bool {
        // SAFETY: the page loses no access at any point, and the caller vouches for the words.
        unsafe {
            if mprotect(self.start, self.size, self.protection | PROT_WRITE) != 0 {
                return false;
            }
            for word in 0..(to - from) / WORD {
                (from as *mut usize).add(word).write_volatile(value);
            }
            mprotect(self.start, self.size, self.protection);
        }
        true
    }

    /// Maps an edited copy in the page's place. Many linkers put the symbols among the code, and
    /// under `PR_SET_MDWE` or systemd's `MemoryDenyWriteExecute` such a page is never writable.
    ///
    /// # Safety
    /// As for [`Page::unlock_and_fill`].
    unsafe fn replace(&self, from: usize, to: usize, value: usize) -> bool {
        let file = memory_file();
        // SAFETY: only the page and `value` are read. The copy differs in those words alone, and
        // has the same protection.
        unsafe {
            let append =
                |at: usize, length| write(file, at as *const c_void, length) == length as isize;
            let is_replaced = file >= 0
                && append(self.start, from - self.start)
                && (0..(to - from) / WORD).all(|_| append(&raw const value as usize, WORD))
                && append(to, self.start + self.size - to)
                && mmap(self.start, self.size, self.protection, PRIVATE_AND_FIXED, file, 0)
                    == self.start;
            close(file);
            is_replaced
        }
    }
}
