//! The unused-feature hint as a value.

use core::fmt;

use cpuguard_rt::platform::{ARCH, os};
use cpuguard_rt::query;
use cpuguard_rt::verdict::Hint;

use crate::features::Features;
use crate::flags::FLAGS;

/// What this CPU has that could make the program faster, and that the build does not enable.
///
/// `dispatched` is what the program's own kernels choose at run time. It prints nothing, and does
/// not fix the [cap](crate::set_max_isa). The guard's `hint_unused` option prints the same text.
///
/// ```
/// if let Some(hint) = cpuguard::unused(Default::default()) {
///     eprintln!("{hint}");
/// }
/// ```
#[must_use]
pub fn unused(dispatched: Features) -> Option<Unused> {
    let usable = query::machine(&os::Process::running()).usable(ARCH);
    Hint::new(ARCH, usable, FLAGS.enabled, dispatched.0).map(Unused)
}

/// It prints as one line that names the features, and the flags that would use them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unused(Hint);

impl Unused {
    /// The features that the build does not enable, dispatched or not.
    #[must_use]
    pub const fn features(&self) -> Features {
        Features(self.0.unused)
    }
}

impl fmt::Display for Unused {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        crate::error::display(formatter, |text| self.0.write(ARCH, text))
    }
}
