use std::arch::x86_64::__m256;

const ZERO: __m256 = unsafe { std::mem::zeroed() };

#[cpuguard::export(or_return = ZERO)]
#[unsafe(no_mangle)]
pub extern "C" fn read() -> __m256 {
    ZERO
}
