#[cpuguard::export]
#[unsafe(no_mangle)]
pub extern "C" fn run() -> ! {
    loop {}
}
