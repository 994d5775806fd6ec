#[cpuguard::export(or_retrun = 1)]
#[unsafe(no_mangle)]
pub extern "C" fn start() -> i32 {
    0
}
