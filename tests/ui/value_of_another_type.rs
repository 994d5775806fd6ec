#[cpuguard::export(or_return = "no")]
#[unsafe(no_mangle)]
pub extern "C" fn start() -> i32 {
    0
}
