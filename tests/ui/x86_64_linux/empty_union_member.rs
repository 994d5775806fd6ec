#[repr(C)]
pub union Either {
    none: (),
    number: i64,
}
#[repr(C)]
pub struct Sample(Either, f64);

#[cpuguard::export(or_return = Sample(Either { none: () }, 2.5))]
#[unsafe(no_mangle)]
pub extern "C" fn read() -> Sample {
    loop {}
}
