#[cpuguard::export]
#[unsafe(no_mangle)]
pub extern "efiapi" fn start() {}
