//! A C library whose entry point returns NaN on an unsuitable CPU. `main.c` calls it.

/// # Safety
/// `values` points to `count` floats.
#[cpuguard::export(or_return = f32::NAN, message = vectors_cpu_error)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vectors_sum(values: *const f32, count: usize) -> f32 {
    // SAFETY: the caller promises it.
    unsafe { std::slice::from_raw_parts(values, count) }.iter().sum()
}
