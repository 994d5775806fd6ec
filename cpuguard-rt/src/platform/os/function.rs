//! Functions that are found by name at run time.

/// `None` for null.
///
/// # Safety
/// `F` is the type of a pointer to the function at `address`.
pub unsafe fn as_function<F>(address: *const ()) -> Option<F> {
    // SAFETY: the caller vouches for the type.
    (!address.is_null()).then(|| unsafe { (&raw const address).cast::<F>().read() })
}
