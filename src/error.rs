//! The error of the calls that take a name or fix a setting.

use core::fmt;

use cpuguard_rt::Text;

/// A name that means nothing here, or a setting that is already fixed.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    text: [u8; 120],
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text names no feature, level or tier that the call takes.
    UnknownName,
    /// An earlier call has made the setting.
    AlreadySet,
    /// The setting was fixed when it was first used.
    AlreadyUsed,
}

impl Error {
    /// For programs that handle the kinds differently.
    #[must_use]
    pub const fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn new(kind: ErrorKind, write: impl FnOnce(&mut Text)) -> Error {
        let mut error = Error { kind, text: [0; 120] };
        write(&mut Text::new(&mut error.text));
        error
    }

    pub(crate) fn unknown(explain: impl FnOnce(&mut Text)) -> Error {
        Error::new(ErrorKind::UnknownName, explain)
    }

    pub(crate) fn fixed(setting: &str, by_program: bool) -> Error {
        let (kind, why) = if by_program {
            (ErrorKind::AlreadySet, " has already been set")
        } else {
            (ErrorKind::AlreadyUsed, " was fixed by its first use: set it before any query")
        };
        Error::new(kind, |text| _ = text.str(setting).str(why))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        display(formatter, |text| _ = text.bytes(cpuguard_rt::text::until(&self.text, 0).0))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl core::error::Error for Error {}

/// Formats up to 1 KiB of ASCII.
pub fn display(formatter: &mut fmt::Formatter, write: impl FnOnce(&mut Text)) -> fmt::Result {
    let mut buffer = [0; 1024];
    let mut text = Text::new(&mut buffer);
    write(&mut text);
    formatter.pad(str::from_utf8(text.written()).map_err(|_| fmt::Error)?)
}
