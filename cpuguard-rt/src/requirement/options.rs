//! What a user may write in a guard. Each option is a method, so rustc suggests the right name.

use crate::feature::names::edit_distance;
use crate::feature::{Arch, FeatureList};
use crate::text::{Text, same, until};

type Str = &'static str;

const LONGEST_HELP: usize = 4096;

/// Features or levels for each architecture.
#[derive(Clone, Copy)]
pub struct Architectures {
    pub x86_64: &'static str,
    pub aarch64: &'static str,
    pub x86: &'static str,
    pub riscv64: &'static str,
    pub powerpc64: &'static str,
}

#[derive(Clone, Copy)]
pub struct Options {
    pub require: Architectures,
    pub help: &'static str,
    pub on_missing: &'static str,
    pub fallback: &'static str,
    pub hint_unused: bool,
    pub dispatched: Architectures,
}

macro_rules! setters {
    ($owner:ident { $($name:ident: $type:ty),* }) => {
        impl $owner {$(
            pub const fn $name(mut self, value: $type) -> $owner {
                self.$name = value;
                self
            }
        )*}
    };
}

setters!(Architectures { x86_64: Str, aarch64: Str, x86: Str, riscv64: Str, powerpc64: Str });
setters!(Options {
    require: Architectures,
    help: Str,
    on_missing: Str,
    fallback: Str,
    hint_unused: bool,
    dispatched: Architectures
});

impl Architectures {
    pub const NONE: Architectures =
        Architectures { x86_64: "", aarch64: "", x86: "", riscv64: "", powerpc64: "" };

    /// Parses every entry, so that a mistake shows on whichever machine builds first.
    #[track_caller]
    pub const fn select(&self, wanted: Arch) -> FeatureList {
        let entries = [self.x86_64, self.aarch64, self.x86, self.riscv64, self.powerpc64];
        let (mut selected, mut at) = (FeatureList::EMPTY, 0);
        while at < entries.len() {
            let list = FeatureList::expect(Arch::KNOWN[at], entries[at]);
            if Arch::KNOWN[at] as u8 == wanted as u8 {
                selected = list;
            }
            at += 1;
        }
        selected
    }
}

impl Options {
    pub const DEFAULT: Options = Options {
        require: Architectures::NONE,
        help: "",
        on_missing: "exit",
        fallback: "",
        hint_unused: false,
        dispatched: Architectures::NONE,
    };

    #[track_caller]
    pub const fn check(&self) {
        checked("help", self.help);
        checked("fallback", self.fallback);
        checked("on_missing", self.on_missing);
    }

    pub const fn warns(&self) -> bool {
        same(self.on_missing.as_bytes(), b"warn")
    }
}

/// Returns `value`, or stops the compiler at the caller if it is wrong for the option `key`.
#[track_caller]
pub const fn checked(key: &str, value: &'static str) -> &'static str {
    let (name, bytes) = (key.as_bytes(), value.as_bytes());
    let mut buffer = [0; 192];
    let mut message = Text::new(&mut buffer);
    if !matches!(Arch::named(key), Arch::Other) {
        FeatureList::expect(Arch::named(key), value);
    } else if same(name, b"on_missing") && !same(bytes, b"exit") && !same(bytes, b"warn") {
        let is_like_warn = edit_distance(bytes, b"warn") < edit_distance(bytes, b"exit");
        message.str("`on_missing` is \"exit\" or \"warn\", not \"").excerpt(bytes);
        message.str("\"; did you mean \"").str(if is_like_warn { "warn" } else { "exit" });
        message.str("\"?").fail();
    } else if same(name, b"fallback")
        && (matches!(bytes, [b'/' | b'\\', ..] | [_, b':', ..]) || bytes.len() > 255)
    {
        message
            .str("`fallback` is a path of up to 255 bytes, relative to the program's own file")
            .fail();
    } else if bytes.len() > LONGEST_HELP {
        message.str("`").str(key).str("` is longer than 4096 bytes").fail();
    } else if until(bytes, 0).0.len() < bytes.len() {
        message.str("`").str(key).str("` cannot contain a NUL character").fail();
    }
    value
}
