#[repr(C)]
pub struct Metres(f64);
#[repr(C)]
pub struct Sample(Metres, i64);
const FAR: Metres = Metres(2.5);

#[cpuguard::export(or_return = Sample(FAR, 1))]
#[unsafe(no_mangle)]
pub extern "C" fn read() -> Sample {
    Sample(FAR, 0)
}
