#[cpuguard::export(message = "why")]
#[unsafe(no_mangle)]
pub extern "C" fn start() {}
