#[cpuguard::export]
pub extern "C" fn start() {}
