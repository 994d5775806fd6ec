//! For systems where a library cannot change its own tables. On macOS they are signed code.

use super::export::Export;

/// # Safety
/// Always safe here.
pub unsafe fn skip_constructors() -> bool {
    false
}

pub fn for_each_export(_visit: &mut dyn FnMut(Export)) {}
