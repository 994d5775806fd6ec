#[repr(C, packed)]
pub struct Short(u16);
#[repr(C)]
pub struct Sample(u8, Short);
const ONE: Short = Short(1);

#[cpuguard::export(or_return = Sample(0, ONE))]
#[unsafe(no_mangle)]
pub extern "C" fn read() -> Sample {
    loop {}
}
