//! Which features code may use: those of the live machine, under the variables and the cap.

mod answers;
pub mod tier;
mod usable;
pub mod variables;

pub use answers::Answers;
pub use usable::{BY_PROGRAM, BY_USE, NEED_PERMISSION, cap, fix_cap, machine, usable};
