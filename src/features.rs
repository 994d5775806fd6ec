//! Asking the machine about features.

use core::fmt;
use core::ops::{BitAnd, BitOr, Sub};
use core::str::FromStr;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use cpuguard_rt::guard::{PASSED, UNCHECKED};
use cpuguard_rt::platform::{ARCH, amx};
use cpuguard_rt::query::{BY_PROGRAM, NEED_PERMISSION};
use cpuguard_rt::spec::{UnknownWord, next_word};
use cpuguard_rt::tier::Cap;
use cpuguard_rt::{Arch, Set, Spec, Text, entry};

use crate::Error;

/// True if the machine can run all of these features and levels, so that it can gate `unsafe` code.
///
/// ```
/// if cpuguard::has!("avx2", "fma") {
///     // Call a function that has #[target_feature(enable = "avx2,fma")].
/// } else if cpuguard::has!("neon") {
///     // ...
/// }
/// ```
///
/// Unlike `is_x86_feature_detected!`, it asks the machine even for features that are compiled in.
/// It is false for what the machine cannot tell, for another architecture's features, for what the
/// [cap](set_max_isa) hides, and for AMX until [`request_amx`]. A misspelt name does not compile:
///
/// ```compile_fail
/// cpuguard::has!("avx22");
/// ```
#[macro_export]
macro_rules! has {
    ($($features:expr),+ $(,)?) => {{
        static CPUGUARD_ANSWER: ::core::sync::atomic::AtomicU8 = ::core::sync::atomic::AtomicU8::new(0);
        $crate::__private::ask(&CPUGUARD_ANSWER, const { &$crate::__private::question(&[$($features),+]) })
    }};
}

/// No machine has this, which stands for the features of other architectures.
const FOREIGN: Set = Set::of(127);

/// The features that `has!` is asked about.
#[track_caller]
pub const fn question(mut texts: &[&str]) -> Set {
    let mut wanted = Set::EMPTY;
    while let [text, others @ ..] = texts {
        let mut text = text.as_bytes();
        assert!(!next_word(text).0.is_empty(), "`has!` needs the name of a feature");
        while let (word @ [_, ..], rest) = next_word(text) {
            wanted = wanted.or(match Spec::parse(ARCH.table(), word) {
                Ok(spec) => members(spec),
                Err(unknown) if unknown.owner().is_some() => FOREIGN,
                Err(unknown) => {
                    let mut buffer = [0; UnknownWord::LONGEST_EXPLANATION];
                    let mut message = Text::new(&mut buffer);
                    unknown.explain(&Arch::KNOWN, &mut message);
                    message.fail()
                }
            });
            text = rest;
        }
        texts = others;
    }
    wanted
}

/// A level stands for those of its features that every system with it reports.
const fn members(spec: Spec) -> Set {
    spec.named.or(ARCH.table().enforced(spec.levels, Set::EMPTY))
}

/// One load and one test, once the answer is known.
#[inline(always)]
pub fn ask(answer: &AtomicU8, wanted: &'static Set) -> bool {
    match answer.load(Relaxed) {
        PASSED => true,
        UNCHECKED => ask_machine(answer, wanted),
        _ => false,
    }
}

#[cold]
#[inline(always)]
fn ask_machine(answer: &AtomicU8, wanted: &'static Set) -> bool {
    // SAFETY: code that changes the environment must itself rule out concurrent readers.
    unsafe { entry::has(answer, wanted) }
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
    /// All for which [`has!`] is true.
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
        let spec = Spec::parse(ARCH.table(), text.as_bytes());
        spec.map(|spec| Features(members(spec)))
            .map_err(|word| Error::new(|text| word.explain(&[ARCH], text)))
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

/// Hides the vector tiers above `cap` from [`has!`], [`Features::usable`] and `host()`, in place of
/// `CPUGUARD_MAX_ISA`. It never causes a refusal, and a cap above the hardware raises nothing.
///
/// `cap` is a level, such as `x86-64-v3`, one of oneDNN's tiers, such as `avx2` or `sve_256`, or `all`.
///
/// # Errors
/// If `cap` is none of those, or if the cap is already fixed: by an earlier call, or by the first query.
pub fn set_max_isa(cap: &str) -> Result<(), Error> {
    let Some(parsed) = Cap::parse(ARCH, cap.as_bytes()) else {
        return Err(Error::new(|text| Cap::explain(ARCH, cap.as_bytes(), text)));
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
