//! What cpuguard's macros expand to. Nothing here is stable.

#[cfg(feature = "macros")]
pub use cpuguard_macros::remember;
pub use cpuguard_rt::guard::{Guard, Kind, Unguarded, entry};
pub use cpuguard_rt::platform::gate::{Plan, plan};
pub use cpuguard_rt::platform::hook::INSTALLED;
pub use cpuguard_rt::requirement::options::{Architectures, Options, checked};
pub use cpuguard_rt::requirement::{Declaration, Requirement};
pub use cpuguard_rt::{Set, field, gate, hook, in_record_section, message_gate};

pub use crate::flags::{FLAGS, warn_of_unknown_features};
pub use crate::has::{ask, question};
/// For the tests that replay recorded CPUs.
#[cfg(feature = "host")]
pub use crate::host::{isa::Capabilities, platform::arch};

/// Makes rustc point at a repeated name.
#[macro_export]
#[doc(hidden)]
macro_rules! __each_once {
    ($($name:ident)*) => {
        let _ = |$($name: ()),*| ($($name,)*);
    };
}

/// The value of one option: a list by architecture, a value, or a bare flag.
#[macro_export]
#[doc(hidden)]
macro_rules! __option {
    (($($arch:ident = $features:expr),* $(,)?)) => {{
        $crate::__each_once!($($arch)*);
        $crate::__private::Architectures::NONE$(.$arch($features))*
    }};
    (= $value:expr) => {
        $value
    };
    () => {
        true
    };
}

/// Defines a guard with its record and its hook, for the crate in which it is expanded. The items
/// in braces can name it as `CPUGUARD_GUARD`.
#[macro_export]
#[doc(hidden)]
macro_rules! __guard {
    (Program $($rest:tt)*) => {
        $crate::__guard!([0] Program $($rest)*);
    };
    ($kind:ident $($rest:tt)*) => {
        $crate::__guard!([0 1 2] $kind $($rest)*);
    };
    (
        $passes:tt $kind:ident $($module:literal)? { $($item:tt)* }
        $($name:ident $(($($list:tt)*))? $(= $value:expr)?),* $(,)?
    ) => {const _: () = {
        use $crate::__private::entry as cpuguard_entry;

        #[allow(unexpected_cfgs)]
        const CPUGUARD_DECLARATION: $crate::__private::Declaration = $crate::__private::Declaration {
            flags: $crate::__private::FLAGS,
            compiled: $crate::__compiled_features!(),
            script: ::core::option_env!("CPUGUARD_SCRIPT"),
            package: ::core::option_env!("CARGO_PKG_NAME"),
            binary: ::core::option_env!("CARGO_BIN_NAME"),
            version: ::core::option_env!("CARGO_PKG_VERSION"),
            is_test: ::core::cfg!(test),
            next_variant: ::core::option_env!("CPUGUARD_NEXT_VARIANT"),
            module: ::core::concat!($($module)?),
            options: {
                $crate::__each_once!($($name)*);
                $crate::__private::Options::DEFAULT$(.$name($crate::__option!($(($($list)*))? $(= $value)?)))*
            },
        };
        const CPUGUARD_REQUIREMENT: $crate::__private::Requirement = CPUGUARD_DECLARATION.requirement();

        $crate::__private::in_record_section! {
            static CPUGUARD_RECORD: [u8; CPUGUARD_DECLARATION.record_length(&CPUGUARD_REQUIREMENT)] =
                CPUGUARD_DECLARATION.record(&CPUGUARD_REQUIREMENT);
        }
        static CPUGUARD_GUARD: $crate::__private::Guard = $crate::__private::Guard::new(
            $crate::__private::Kind::$kind,
            &CPUGUARD_DECLARATION,
            CPUGUARD_REQUIREMENT,
            &CPUGUARD_RECORD,
        );
        $crate::__private::hook!(cpuguard_entry, CPUGUARD_GUARD, CPUGUARD_DECLARATION.in_executable(), $passes);
        $($item)*

        // These stay warnings under `deny(warnings)`: they are about the flags, not the source.
        #[warn(warnings, deprecated)]
        const _: () = {
            $crate::__private::warn_of_unknown_features();
            $crate::__private::Unguarded::<
                { !$crate::__private::INSTALLED && !CPUGUARD_REQUIREMENT.required.is_empty() },
            >::warn();
        };
    };};
}
