//! The verdict as a value.

use core::fmt;
use core::mem::MaybeUninit;

use cpuguard_rt::message::CAPACITY;
use cpuguard_rt::options::Options;
use cpuguard_rt::{Guard, Requirement, Set, Site, entry};

const REQUIREMENT: Requirement = Site {
    build: crate::__private::BUILD,
    compiled: Set::EMPTY,
    script: None,
    package: Some("This program"),
    binary: None,
    version: None,
    is_test: false,
    next_variant: None,
    options: Options::DEFAULT,
}
.resolve();
static RECORD: [u8; REQUIREMENT.record_length()] = REQUIREMENT.record();
static GUARD: Guard = Guard::new(&REQUIREMENT, &RECORD);

/// Tells whether this CPU has all that the build's flags enable. It never exits.
///
/// **Your own code may fault first.** The check is safe on any CPU, but the code that calls it, the
/// code that prints its error, and every constructor are built with the features in question. To
/// be sure of a message, use [`guard!`](crate::guard!) in a program, and an export attribute in a
/// library. Only those see `require`, a build script's additions and `cargo rustc` flags.
///
/// ```
/// fn main() -> Result<(), cpuguard::Unsupported> {
///     cpuguard::check()?;
///     Ok(())
/// }
/// ```
#[inline]
pub fn check() -> Result<(), Unsupported> {
    // SAFETY: code that changes the environment must itself rule out concurrent readers.
    if unsafe { entry::passes(&GUARD) } { Ok(()) } else { Err(Unsupported(())) }
}

/// The CPU lacks features that the build needs. It prints as the guard's refusal does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Unsupported(());

impl Unsupported {
    /// rustc's names for the missing features, sorted.
    pub fn missing(&self) -> impl Iterator<Item = &'static str> + use<> {
        (0..).map_while(|position| {
            let mut name: &[u8] = &[];
            // SAFETY: this entry asks nothing of its caller.
            unsafe { entry::missing_name(&GUARD, position, &mut name) }
                .then(|| str::from_utf8(name).ok())?
        })
    }
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // Zeroing it here could take the very instructions that are missing.
        let mut buffer = MaybeUninit::<[u8; CAPACITY]>::uninit();
        let start = buffer.as_mut_ptr().cast();
        // SAFETY: the buffer has the room that `describe` asks for, and it initialises it.
        let text = unsafe { core::slice::from_raw_parts(start, entry::describe(&GUARD, start)) };
        formatter.write_str(str::from_utf8(text).map_err(|_| fmt::Error)?)
    }
}

/// The same text, since that is what `main` prints when it returns an error.
impl fmt::Debug for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl core::error::Error for Unsupported {}
