//! Prints the nanoseconds that one call takes: its first in the process, or a later one.

use std::hint::black_box;
use std::time::Instant;

cpufeatures::new!(peer, "avx2", "fma", "bmi1", "bmi2");

fn from_std() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
}

#[cpuguard::export(or_return = false)]
#[unsafe(no_mangle)]
extern "C" fn exported() -> bool {
    true
}

unsafe extern "C" {
    #[link_name = "exported"]
    safe fn through_gate() -> bool;
}

/// Unrolled, so that the loop's own cost does not hide the call's.
#[inline(always)]
fn eight(call: impl Fn() -> bool) -> bool {
    call() && call() && call() && call() && call() && call() && call() && call()
}

#[inline(never)]
fn time(is_first: bool, call: impl Fn() -> bool) {
    let repeats = if is_first { 1 } else { 2_000_000 };
    let clock = (0..9).map(|_| Instant::now().elapsed()).min().unwrap();
    assert!(is_first || call());
    let start = Instant::now();
    let passes = if is_first { call() } else { (0..repeats / 8).all(|_| eight(&call)) };
    let elapsed = start.elapsed().saturating_sub(clock);
    assert!(passes);
    println!("{}", elapsed.as_nanos() as f64 / f64::from(repeats));
}

fn main() {
    black_box(include_bytes!("payload"));
    let words = Vec::from_iter(std::env::args());
    let is_first = words[1] == "first";
    let (gate, bare) =
        black_box((through_gate as extern "C" fn() -> bool, exported as extern "C" fn() -> bool));
    match words[2].as_str() {
        "check()" => time(is_first, || cpuguard::check().is_ok()),
        "has!" => time(is_first, || cpuguard::has!("avx2", "fma", "bmi1", "bmi2")),
        "cpufeatures" => time(is_first, peer::get),
        "std" => time(is_first, from_std),
        "timestamp()" => time(is_first, || cpuguard::timestamp() > 0),
        "Instant::now()" => time(is_first, || Some(black_box(Instant::now())).is_some()),
        "export" => time(is_first, || gate()),
        "unguarded export" => time(is_first, || bare()),
        "host().isa()" => time(is_first, || cpuguard::host().isa() != cpuguard::Isa::Generic),
        "host().cache_per_core()" => {
            time(is_first, || cpuguard::host().cache_per_core(2).is_some())
        }
        "host().threads()" => time(is_first, || cpuguard::host().threads() > 0),
        other => panic!("{other}"),
    }
}
