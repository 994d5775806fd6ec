#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Packed(u8, u64);
#[repr(C)]
pub union Sample {
    number: u64,
    packed: Packed,
}

#[cpuguard::export(or_return = Sample { number: 4 })]
#[unsafe(no_mangle)]
pub extern "C" fn read() -> Sample {
    loop {}
}
