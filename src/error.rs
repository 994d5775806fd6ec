//! The error of the calls that take a name or fix a setting.

use core::fmt;

use cpuguard_rt::Text;

/// A name that means nothing here, or a setting that is already fixed. Its text says which.
#[derive(Clone, PartialEq, Eq)]
pub struct Error([u8; 120]);

impl Error {
    pub(crate) fn new(write: impl FnOnce(&mut Text)) -> Error {
        let mut error = Error([0; 120]);
        write(&mut Text::new(&mut error.0));
        error
    }

    pub(crate) fn fixed(setting: &str, by_program: bool) -> Error {
        let why = if by_program {
            " has already been set"
        } else {
            " was fixed by its first use: set it before any query"
        };
        Error::new(|text| _ = text.str(setting).str(why))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        display(formatter, |text| _ = text.bytes(cpuguard_rt::text::until(&self.0, 0).0))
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
