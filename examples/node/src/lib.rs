//! A Node add-on that throws from `require()` on an unsuitable CPU. Copy the library to `vectors.node`.

use napi_derive::napi;

cpuguard::node!(help = "npm install vectors-compat");

#[napi]
pub fn sum(values: Vec<f64>) -> f64 {
    values.iter().sum()
}
