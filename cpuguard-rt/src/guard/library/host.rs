//! Calls into the program that has loaded this library, which the core is not linked against.

/// Declares C functions that `$find` looks up at each call. They return `None` if it finds none.
macro_rules! host_functions {
    ($find:path; $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[allow(non_snake_case)]
        unsafe fn $name($($argument: $type),*) -> Option<$result> {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            let name = const {
                match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                }
            };
            // SAFETY: the declaration has the function's type, and the caller keeps its rules.
            unsafe { Some(os::as_function::<Function>($find(name))?($($argument),*)) }
        }
    )*};
}
pub(super) use host_functions;
