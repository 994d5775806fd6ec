//! Makes a guard, at compile time.

use core::sync::atomic::{AtomicBool, AtomicU8};

use super::entry;
use super::state::{Action, Guard, GuardCell, UNCHECKED};
use crate::feature::SharedSet;
use crate::platform::cpu;
use crate::requirement::{Declaration, Requirement};

/// What a guard stands in front of.
#[derive(Clone, Copy)]
pub enum Kind {
    Program,
    /// `check()`, which has no hook.
    Query,
    Export,
    Python,
    Node,
}

const fn when(condition: bool, action: Action) -> Option<Action> {
    if condition { Some(action) } else { None }
}

impl Guard {
    #[track_caller]
    pub const fn new(
        kind: Kind,
        declaration: &Declaration,
        requirement: Requirement,
        record: &'static [u8],
    ) -> Guard {
        let (options, in_executable) = (&declaration.options, declaration.in_executable());
        let is_program = matches!(kind, Kind::Program);
        assert!(
            is_program || !options.warns() && !options.hint_unused && options.fallback.is_empty(),
            "a library's guard takes only `require` and `help`"
        );
        Guard {
            state: AtomicU8::new(UNCHECKED),
            calls: AtomicU8::new(0),
            warns: options.warns(),
            in_executable: AtomicBool::new(in_executable),
            masks: cpu::masks(requirement.required),
            in_host: match kind {
                Kind::Program => when(!in_executable, entry::start_anywhere),
                Kind::Query => None,
                Kind::Export => Some(entry::load_export),
                Kind::Python => Some(entry::load_python),
                Kind::Node => Some(entry::load_node),
            },
            on_pass: when(options.hint_unused, entry::hint_unused),
            on_refusal: when(is_program && declaration.fallback().is_some(), entry::fall_back),
            previous: GuardCell::empty(),
            record,
            requirement,
            missing: SharedSet::new(),
        }
    }
}

/// `Unguarded::<true>::warn()` is deprecated, which is how a macro can raise a warning. Cargo hides
/// those of a dependency's build script.
pub struct Unguarded<const NEEDS_A_GUARD: bool>;

impl Unguarded<false> {
    pub const fn warn() {}
}

impl Unguarded<true> {
    #[deprecated = "this build needs optional CPU features and has no guard: cpuguard cannot check the CPU on this target"]
    pub const fn warn() {}
}
