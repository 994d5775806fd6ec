//! The attributes of [cpuguard](https://docs.rs/cpuguard). Use them through that crate.
//!
//! Each leaves the user's item as it is, and hands its options to one of cpuguard's declarative
//! macros. That takes too little parsing to be worth the seconds that `syn` adds to a clean build.

#![forbid(unsafe_code)]

mod arguments;
mod export;
mod tokens;

use std::io::Write;

use proc_macro::{TokenStream, TokenTree};

use arguments::Arguments;
use tokens::{error, function_name, name_after};

#[proc_macro_attribute]
pub fn main(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let guard = match function_name(&item) {
        Some(_) => Arguments::parse(arguments).invoke("guard", TokenStream::new()),
        None => error(
            &item,
            "`#[cpuguard::main]` goes on a function; elsewhere, write `cpuguard::guard!();`",
        ),
    };
    TokenStream::from_iter([guard, item])
}

#[proc_macro_attribute]
pub fn python(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let guard = match function_name(&item).or_else(|| name_after("mod", &item)) {
        Some(_) => Arguments::parse(arguments).invoke("__python", TokenStream::new()),
        None => error(&item, "`#[cpuguard::python]` goes above a `#[pymodule]`"),
    };
    TokenStream::from_iter([guard, item])
}

#[proc_macro_attribute]
pub fn export(arguments: TokenStream, item: TokenStream) -> TokenStream {
    export::expand(Arguments::parse(arguments), item)
}

/// Adds a feature to the build script's list of what `native` has meant, which reruns the script.
/// Takes the feature's name, and the list's path as an array of bytes.
#[doc(hidden)]
#[proc_macro]
pub fn remember(input: TokenStream) -> TokenStream {
    if let [name, TokenTree::Group(path)] = &input.into_iter().collect::<Vec<_>>()[..] {
        let path =
            path.stream().into_iter().filter_map(|byte| byte.to_string().parse().ok()).collect();
        // If this fails, the present build still requires the feature.
        let _ = (std::fs::File::options()
            .append(true)
            .open(String::from_utf8(path).unwrap_or_default()))
        .and_then(|mut list| list.write_all(name.to_string().replace('"', " ").as_bytes()));
    }
    TokenStream::new()
}
