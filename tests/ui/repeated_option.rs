#[cpuguard::export(or_return = 1, or_return = 2)]
#[unsafe(no_mangle)]
pub extern "C" fn start() -> i32 {
    0
}
