#[cpuguard::export(require(x86_64 = "avx22"))]
#[unsafe(no_mangle)]
pub extern "C" fn start() {}
