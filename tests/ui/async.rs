#[cpuguard::export]
#[unsafe(no_mangle)]
pub async extern "C" fn start() {}
