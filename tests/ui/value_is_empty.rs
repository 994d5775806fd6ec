#[cpuguard::export(or_return = , help = "")]
#[unsafe(no_mangle)]
pub extern "C" fn start() -> i32 {
    0
}
