//! What cpuguard's macros expand to. Nothing here is stable.

#[cfg(feature = "macros")]
pub use cpuguard_macros::remember;
pub use cpuguard_rt::guard::Unguarded;
pub use cpuguard_rt::options::{Architectures, Options, checked};
pub use cpuguard_rt::platform::hook::INSTALLED;
pub use cpuguard_rt::returned::Returned;
pub use cpuguard_rt::{
    Arch, Build, Guard, Requirement, Set, Site, entry, gate, hook, in_record_section, message_gate,
};

pub use crate::features::{ask, question};
/// For the tests that replay recorded CPUs.
#[cfg(feature = "host")]
pub use crate::host::{isa::Capabilities, platform::arch};

include!(concat!(env!("OUT_DIR"), "/build.rs"));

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

/// Defines `CPUGUARD_GUARD` with its record and its hook, for the crate in which it is expanded.
#[macro_export]
#[doc(hidden)]
macro_rules! __define_guard {
    ($($kind:ident($action:ident))?; $($name:ident $(($($list:tt)*))? $(= $value:expr)?),* $(,)?) => {
        #[allow(unexpected_cfgs)]
        const CPUGUARD_REQUIREMENT: $crate::__private::Requirement = $crate::__private::Site {
            build: $crate::__private::BUILD,
            compiled: $crate::__compiled_features!(),
            script: ::core::option_env!("CPUGUARD_SCRIPT"),
            package: ::core::option_env!("CARGO_PKG_NAME"),
            binary: ::core::option_env!("CARGO_BIN_NAME"),
            version: ::core::option_env!("CARGO_PKG_VERSION"),
            is_test: ::core::cfg!(test),
            next_variant: ::core::option_env!("CPUGUARD_NEXT_VARIANT"),
            options: {
                $crate::__each_once!($($name)*);
                $crate::__private::Options::DEFAULT$(.$name($crate::__option!($(($($list)*))? $(= $value)?)))*
            },
        }
        .resolve();

        $crate::__private::in_record_section! {
            static CPUGUARD_RECORD: [u8; CPUGUARD_REQUIREMENT.record_length()] = CPUGUARD_REQUIREMENT.record();
        }
        static CPUGUARD_GUARD: $crate::__private::Guard =
            $crate::__private::Guard::new(&CPUGUARD_REQUIREMENT, &CPUGUARD_RECORD)$(.$kind($crate::__private::entry::$action))?;
        $crate::__private::hook!(CPUGUARD_GUARD, CPUGUARD_REQUIREMENT.site.in_executable());

        // These stay warnings under `deny(warnings)`: they are about the flags, not the source.
        #[warn(warnings, deprecated)]
        const _: () = {
            $crate::__private::warn_of_unknown_features();
            $crate::__private::Unguarded::<
                { !$crate::__private::INSTALLED && !CPUGUARD_REQUIREMENT.needs.required.is_empty() },
            >::warn();
        };
    };
}
