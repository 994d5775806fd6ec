//! The exported symbol of a guarded function elsewhere: compiled code, as small as it can be.

#[macro_export]
#[doc(hidden)]
macro_rules! gate {
    ($symbol:literal, $guard:ident, $real:ident($($name:ident: $type:ty,)*), $value:ident: $result:ty, $($field:tt)*) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "C-unwind" fn cpuguard_gate($($name: $type),*) -> $result {
            // SAFETY: the caller owes what the real function asks, and leaves the environment alone.
            unsafe { if $crate::entry::admits(&$guard) { $real($($name),*) } else { $value.get() } }
        }
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! message_gate {
    ($symbol:expr, $guard:ident) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn cpuguard_message(buffer: *mut u8, size: usize) -> usize {
            // SAFETY: the caller owes the same.
            unsafe { $crate::entry::copy_refusal(buffer, size, &$guard) }
        }
    };
}
