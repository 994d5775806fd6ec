//! The commands.

pub mod audit;
pub mod build;
pub mod host;
pub mod inspect;
pub mod rehearse;
