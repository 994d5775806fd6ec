//! Linux.

pub use super::auxv::{
    environment, is_executable, is_privileged, own_file, started_as, translator, xcr0,
};
pub use super::unix::{Process, fail, host_symbol, write_error as report};
