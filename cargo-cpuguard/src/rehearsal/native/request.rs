//! What the rest of the tool says to the engine, on any platform.

/// The first argument of this program when it is to call `enter`.
pub const ENTER: &str = "--become-the-traced-command";

/// Whose answers the command gets when it asks the CPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Answers {
    Model,
    /// The real CPU's. All else is as with the model, so that tracing itself is never blamed on it.
    Real,
}
