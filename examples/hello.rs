//! A guarded program. `require` stands in for `-Ctarget-cpu`, so that it needs no flags to try:
//!
//!     cargo run --example hello
//!     CPUGUARD_SIMULATE=x86-64 cargo run --example hello    # on Arm: armv8-a

#[cpuguard::main(
    require(x86_64 = "x86-64-v2", aarch64 = "crc"),
    help = "Download the compat build: https://example.org/dl"
)]
fn main() {
    println!("Hello from a CPU that can run this.");
}
