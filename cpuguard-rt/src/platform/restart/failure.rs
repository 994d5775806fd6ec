//! Why a program could not be started.

/// A chain that is longer than this is taken for a cycle.
pub const LONGEST_CHAIN: usize = 16;

#[derive(Clone, Copy)]
pub enum Failure {
    Missing,
    Unrunnable,
    Cycle,
    /// The system did not say where this program is, or what its arguments are.
    Lost,
}
