//! Picks a dot-product kernel for this machine, and sizes a matrix product's blocks from its cache.
//!
//!     cargo run --release --features host --example kernels
//!     CPUGUARD_MAX_ISA=sse41 cargo run --release --features host --example kernels
//!
//! To compile one function for several CPUs without writing each, see the `multiversion` crate.

type Kernel = fn(&[f32], &[f32]) -> f32;

fn scalar(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn avx2(left: &[f32], right: &[f32]) -> f32 {
    use std::arch::x86_64::*;
    let ((lefts, left_rest), (rights, right_rest)) =
        (left.as_chunks::<8>(), right.as_chunks::<8>());
    let (mut sums, mut lanes) = (_mm256_setzero_ps(), [0.0; 8]);
    // SAFETY: each chunk, and `lanes`, holds the eight floats of one vector.
    unsafe {
        for (a, b) in lefts.iter().zip(rights) {
            sums = _mm256_fmadd_ps(_mm256_loadu_ps(a.as_ptr()), _mm256_loadu_ps(b.as_ptr()), sums);
        }
        _mm256_storeu_ps(lanes.as_mut_ptr(), sums);
    }
    lanes.iter().sum::<f32>() + scalar(left_rest, right_rest)
}

#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
fn neon(left: &[f32], right: &[f32]) -> f32 {
    use std::arch::aarch64::*;
    let ((lefts, left_rest), (rights, right_rest)) =
        (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut sums = vdupq_n_f32(0.0);
    for (a, b) in lefts.iter().zip(rights) {
        // SAFETY: each chunk holds the four floats of one vector.
        sums = unsafe { vfmaq_f32(sums, vld1q_f32(a.as_ptr()), vld1q_f32(b.as_ptr())) };
    }
    vaddvq_f32(sums) + scalar(left_rest, right_rest)
}

fn choose() -> (&'static str, Kernel) {
    #[cfg(target_arch = "x86_64")]
    if cpuguard::has!("avx2", "fma") {
        // SAFETY: the machine has both features.
        return ("avx2", |left, right| unsafe { avx2(left, right) });
    }
    #[cfg(target_arch = "aarch64")]
    if cpuguard::has!("neon") {
        // SAFETY: the machine has the feature.
        return ("neon", |left, right| unsafe { neon(left, right) });
    }
    ("scalar", scalar)
}

fn main() {
    const SIDE: usize = 403;
    let (host, (name, dot)) = (cpuguard::host(), choose());
    // A block of rows stays in half of the L2 cache while every row passes over it.
    let rows_per_block = (host.cache_per_core_or_default(2) / 2 / (SIDE * size_of::<f32>())).max(1);

    let matrix: Vec<f32> = (0..SIDE * SIDE).map(|at| (at % 7) as f32).collect();
    let mut total = 0.0;
    for block in matrix.chunks(rows_per_block * SIDE) {
        for row in matrix.chunks(SIDE) {
            total += block.chunks(SIDE).map(|other| f64::from(dot(row, other))).sum::<f64>();
        }
    }
    println!("tier {}, kernel {name}, {rows_per_block} rows per block, total {total}", host.isa());
}
