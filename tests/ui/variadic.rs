#[cpuguard::export]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn log(_: *const u8, _: ...) {}
