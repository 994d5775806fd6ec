//! The verdict as a value.

use core::fmt;
use core::mem::MaybeUninit;

use cpuguard_rt::Set;
use cpuguard_rt::guard::{Guard, Kind, entry};
use cpuguard_rt::requirement::options::Options;
use cpuguard_rt::requirement::{Declaration, Requirement};
use cpuguard_rt::verdict::CAPACITY;

use crate::features::Features;
use crate::flags::FLAGS;

const DECLARATION: Declaration = Declaration {
    flags: FLAGS,
    compiled: Set::EMPTY,
    script: None,
    package: Some("This program"),
    binary: None,
    version: None,
    is_test: false,
    next_variant: None,
    module: "",
    options: Options::DEFAULT,
};
const REQUIREMENT: Requirement = DECLARATION.requirement();
static RECORD: [u8; DECLARATION.record_length(&REQUIREMENT)] = DECLARATION.record(&REQUIREMENT);
static GUARD: Guard = Guard::new(Kind::Query, &DECLARATION, REQUIREMENT, &RECORD);

/// What this program or library was built to require, beyond what its target guarantees.
///
/// That is what the build's flags enforce, and all that its guards add: their `require`, and what
/// a build script told them.
///
/// ```
/// println!("this build requires: {}", cpuguard::required());
/// ```
#[must_use]
pub fn required() -> Features {
    let mut features = REQUIREMENT.required;
    // SAFETY: this entry asks nothing of its caller.
    unsafe { entry::add_required(&mut features) };
    Features(features)
}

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
    /// The missing features, as a set.
    #[must_use]
    pub fn features(&self) -> Features {
        let mut features = Set::EMPTY;
        // SAFETY: this entry asks nothing of its caller.
        unsafe { entry::missing(&GUARD, &mut features) };
        Features(features)
    }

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
