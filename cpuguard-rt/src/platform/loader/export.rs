//! An entry in a library's table of exports.

pub struct Export<'a> {
    pub name: &'a [u8],
    pub address: *const (),
    /// Returns whether it could write the new address.
    pub(super) write: &'a dyn Fn(*const ()) -> bool,
}

impl Export<'_> {
    /// Makes later look-ups find `to`. False if the table cannot be written.
    ///
    /// # Safety
    /// `to` is a function of this library that can be called as the export is.
    pub unsafe fn redirect(&self, to: *const ()) -> bool {
        (self.write)(to)
    }
}

/// # Safety
/// `start` points to a string that ends in NUL, and that lives as long as the library.
#[allow(dead_code, reason = "some systems list no exports")]
pub(super) unsafe fn name_at(start: *const u8) -> &'static [u8] {
    // SAFETY: the caller promises the NUL.
    unsafe { core::ffi::CStr::from_ptr(start.cast()) }.to_bytes()
}
