#[repr(C, packed)]
pub struct Packed(bool, u16);
#[repr(C)]
pub struct Sample(u32, Packed);
const NONE: Sample = Sample(0, Packed(false, 1));

#[cpuguard::export(or_return = NONE)]
#[unsafe(no_mangle)]
pub extern "C" fn read() -> Sample {
    loop {}
}
