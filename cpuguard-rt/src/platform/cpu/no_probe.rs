//! For architectures whose HWCAP words say it all.

pub fn words(_hwcap: u64) -> [Option<u64>; 2] {
    [None; 2]
}
