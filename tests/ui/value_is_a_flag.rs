#[cpuguard::export(or_return)]
#[unsafe(no_mangle)]
pub extern "C" fn start() -> i32 {
    0
}
