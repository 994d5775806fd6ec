//! Builds the variants of programs, and puts them in the user's folder.

pub mod builder;
mod flags;
pub mod list;
pub mod out_dir;
pub mod staging;
pub mod variant;
