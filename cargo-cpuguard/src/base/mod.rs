//! The few words that every other folder uses.

mod answer;
mod features;
pub mod lock;
pub mod machine;
pub mod target;
pub mod terminal;

pub use answer::Answer;
pub use features::{Features, UNREAD, serialize_arch};
