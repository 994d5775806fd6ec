//! What a command's question comes to.

use serde::Serializer;

/// In order of severity, so that several answers come to their greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    #[default]
    Yes,
    CannotTell,
    No,
}

impl Answer {
    pub fn of(is_yes: bool) -> Answer {
        if is_yes { Answer::Yes } else { Answer::No }
    }

    pub fn serialize_is_yes<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bool(*self == Answer::Yes)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Answer::Yes => 0,
            Answer::No => 1,
            Answer::CannotTell => 2,
        }
    }
}
