#[cpuguard::export]
#[unsafe(export_name = "start")]
pub extern "C" fn start<'a, T>(_: &'a T) {}
