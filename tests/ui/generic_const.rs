#[cpuguard::export]
#[unsafe(export_name = "start")]
pub extern "C" fn start<const N: usize>() {}
