//! What the build script found out: `FLAGS`, `__compiled_features!` and `warn_of_unknown_features`.

#![allow(missing_docs, reason = "internal")]

use cpuguard_rt::requirement::BuildFlags;
use cpuguard_rt::{Arch, Set};

include!(concat!(env!("OUT_DIR"), "/build.rs"));
