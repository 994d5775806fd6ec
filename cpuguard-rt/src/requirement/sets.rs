//! A requirement, once its features are worked out.

use crate::feature::Set;

/// What one guard asks of a machine, and why.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Requirement {
    /// Enforced, and beyond what the target guarantees.
    pub required: Set,
    /// What the target guarantees.
    pub given: Set,
    /// All that the build enables, enforced or not.
    pub enabled: Set,
    /// Required by `-Ctarget-feature`.
    pub named: Set,
    /// Required for code that rustc's flags do not govern, so that no rebuild advice applies.
    pub external: Set,
    /// Required by this guard's own `require` alone, and not by the rest of its file.
    pub own: Set,
    /// Whether the build's CPU name describes it. Other flags can make that name misleading.
    pub follows_cpu_name: bool,
}
