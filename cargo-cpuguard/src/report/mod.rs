//! Text and JSON.

pub mod audit;
pub mod output;
