#[cpuguard::export(require(x86_64 = "adx") help = "")]
#[unsafe(no_mangle)]
pub extern "C" fn start() {}
