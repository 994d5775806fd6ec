//! Where control comes into a binary.

#[derive(Clone, Copy)]
pub enum Root {
    Entry(&'static str),
    /// A position in the image's exports.
    Export(usize),
}
