//! A Python module that raises `ImportError` on an unsuitable CPU. `build-wheel` puts two builds of
//! it in one wheel, and `__init__.py` imports the one that works.

use pyo3::prelude::*;

#[cpuguard::python]
#[pymodule]
#[cfg_attr(feature = "baseline", pyo3(name = "_baseline"))]
mod _fast {
    use super::*;

    #[pyfunction]
    fn total(values: Vec<f64>) -> f64 {
        values.iter().sum()
    }
}
