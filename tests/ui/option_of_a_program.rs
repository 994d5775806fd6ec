#[cpuguard::export(fallback = "compat")]
#[unsafe(no_mangle)]
pub extern "C" fn start() {}
