//! Whether a machine meets a requirement, and what to tell a person about it.

mod hint;
mod judge;
mod message;
mod overrides;

pub use hint::Hint;
pub use judge::{Verdict, judge};
pub use message::{CAPACITY, Message, Tone};
pub use overrides::Overrides;
