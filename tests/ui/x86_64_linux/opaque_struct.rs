#[repr(C)]
pub struct Sample(f64, i64);
const NONE: Sample = Sample(0.5, 1);

#[cpuguard::export(or_return = NONE)]
#[unsafe(no_mangle)]
pub extern "C" fn read() -> Sample {
    NONE
}
