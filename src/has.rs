//! `has!`

use cpuguard_rt::feature::{UnknownWord, next_word};
use cpuguard_rt::guard::entry;
use cpuguard_rt::platform::ARCH;
use cpuguard_rt::query::Answers;
use cpuguard_rt::{Arch, FeatureList, Set, Text};

use crate::features::members;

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
/// [cap](crate::set_max_isa) hides, and for AMX until [`request_amx`](crate::request_amx). A misspelt name does not compile:
///
/// ```compile_fail
/// cpuguard::has!("avx22");
/// ```
#[macro_export]
macro_rules! has {
    ($($features:expr),+ $(,)?) => {
        $crate::__private::ask(const { &$crate::__private::question(&[$($features),+]) })
    };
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
            wanted = wanted.or(match FeatureList::parse(ARCH.table(), word) {
                Ok(list) => members(list),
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

static ANSWERS: Answers = Answers::none();

/// A load and a test, once the answer is known to be yes.
#[inline(always)]
pub fn ask(wanted: &'static Set) -> bool {
    ANSWERS.surely_has(*wanted) || !ANSWERS.surely_lacks(*wanted) && ask_machine(wanted)
}

#[cold]
#[inline(always)]
fn ask_machine(wanted: &'static Set) -> bool {
    // SAFETY: code that changes the environment must itself rule out concurrent readers.
    unsafe { entry::has(&ANSWERS, wanted) }
}
