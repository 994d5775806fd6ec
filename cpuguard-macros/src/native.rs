//! Keeps the list of all that `-Ctarget-cpu=native` has meant in one target folder.
//!
//! This is the one macro that writes a file, because nothing else can. When a target folder moves
//! to a better CPU, Cargo sees no change in the flags. It reruns no build script, compiles the
//! edited crates for the new CPU and keeps them for later builds. A macro is then the only code of
//! ours that runs. A script that always reran would make every build recompile the guarded crate.

use std::fs::File;
use std::io::Write;

use proc_macro2::TokenStream;
use syn::LitStr;
use syn::parse::{ParseStream, Parser};

/// Takes a feature's name and the list's path. A change to the list reruns the build script.
pub fn remember(input: TokenStream) -> syn::Result<TokenStream> {
    let two = |input: ParseStream| Ok((input.parse::<LitStr>()?, input.parse::<LitStr>()?));
    let (name, path) = two.parse2(input)?;
    // If this fails, the present build still requires the feature.
    let _ = (File::options().append(true).open(path.value()))
        .and_then(|mut list| list.write_all(format!(" {} ", name.value()).as_bytes()));
    Ok(TokenStream::new())
}
