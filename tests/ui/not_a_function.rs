#[cpuguard::export]
pub static LIMIT: i32 = 1;
