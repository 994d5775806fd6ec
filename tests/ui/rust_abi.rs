#[cpuguard::export]
#[unsafe(no_mangle)]
pub fn start() {}
