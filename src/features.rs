//! Sets of features, and the settings that decide which are usable.

use core::fmt;
use core::ops::{BitAnd, BitOr, Sub};
use core::str::FromStr;

use cpuguard_rt::guard::entry;
use cpuguard_rt::platform::ARCH;
use cpuguard_rt::platform::cpu::amx;
use cpuguard_rt::query::tier::Cap;
use cpuguard_rt::query::{BY_PROGRAM, NEED_PERMISSION};
use cpuguard_rt::{FeatureList, Set};

use crate::error::Error;

/// A level stands for those of its features that every system with it reports.
pub(crate) const fn members(list: FeatureList) -> Set {
    list.named.or(ARCH.table().enforced(list.levels, Set::EMPTY))
}

/// A set of this architecture's CPU features, by rustc's names.
///
/// ```
/// use cpuguard::Features;
///
/// let usable = Features::usable();
/// println!("this CPU has: {usable}");
/// assert_eq!(usable.to_string().parse(), Ok(usable));
/// # #[cfg(target_arch = "x86_64")] {
/// let wanted: Features = "x86-64-v3+adx".parse()?;
/// for name in (wanted - usable).names() {
///     println!("it lacks {name}");
/// }
/// # }
/// # Ok::<(), cpuguard::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Features(pub(crate) Set);

impl Features {
    /// All for which [`has!`](crate::has!) is true.
    #[must_use]
    pub fn usable() -> Features {
        let mut features = ARCH.table().all();
        // SAFETY: code that changes the environment must itself rule out concurrent readers.
        unsafe { entry::keep_usable(&mut features) };
        Features(features)
    }

    /// Whether every feature of `other` is in this set.
    #[must_use]
    pub const fn contains(self, other: Features) -> bool {
        self.0.contains(other.0)
    }

    /// Whether it has no features.
    #[must_use]
    pub const fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// The features' names, sorted.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        ARCH.table().names(self.0)
    }
}

/// Levels and features joined by `,`, `+` or spaces, in any letter case.
impl FromStr for Features {
    type Err = Error;

    fn from_str(text: &str) -> Result<Features, Error> {
        let list = FeatureList::parse(ARCH.table(), text.as_bytes());
        list.map(|list| Features(members(list)))
            .map_err(|word| Error::unknown(|text| word.explain(&[ARCH], text)))
    }
}

/// The names, separated by spaces.
impl fmt::Display for Features {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        crate::error::display(formatter, |text| ARCH.table().write(self.0, " ", text))
    }
}

impl fmt::Debug for Features {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_set().entries(self.names()).finish()
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Features {
            type Output = Features;
            fn $method(self, other: Features) -> Features {
                Features(self.0.$method(other.0))
            }
        }
    )*};
}
operators!(BitOr bitor, BitAnd bitand, Sub sub);

/// Hides the vector tiers above `cap` from [`has!`](crate::has!), [`Features::usable`] and `host()`, in place of
/// `CPUGUARD_MAX_ISA`. It never causes a refusal, and a cap above the hardware raises nothing.
///
/// `cap` is a level, such as `x86-64-v3`, one of oneDNN's tiers, such as `avx2` or `sve_256`, or `all`.
///
/// # Errors
/// If `cap` is none of those, or if the cap is already fixed: by an earlier call, or by the first query.
pub fn set_max_isa(cap: &str) -> Result<(), Error> {
    let Some(parsed) = Cap::parse(ARCH, cap.as_bytes()) else {
        return Err(Error::unknown(|text| Cap::explain(ARCH, cap.as_bytes(), text)));
    };
    // SAFETY: this entry asks nothing of its caller.
    match unsafe { entry::fix_cap(u32::from(parsed.0) | BY_PROGRAM) } {
        0 => Ok(()),
        earlier => Err(Error::fixed("the ISA cap", earlier & BY_PROGRAM != 0)),
    }
}

/// Asks the system to let this process use Intel AMX, and returns whether it now may.
///
/// Linux needs this once per process, and then refuses signal stacks too small for AMX's registers.
/// No query asks for you.
#[must_use]
pub fn request_amx() -> bool {
    amx::request();
    Features::usable().0.meets(NEED_PERMISSION)
}
