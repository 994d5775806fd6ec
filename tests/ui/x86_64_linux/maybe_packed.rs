#[repr(C, packed)]
pub struct Sample(u8, u32);
const NONE: Sample = Sample(0, 1);

#[cpuguard::export(or_return = NONE)]
#[unsafe(no_mangle)]
pub extern "C" fn read() -> Sample {
    NONE
}
