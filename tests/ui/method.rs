pub struct Engine;

impl Engine {
    #[cpuguard::export]
    #[unsafe(no_mangle)]
    pub extern "C" fn start(&self) {}
}
