//! The attributes of [cpuguard](https://docs.rs/cpuguard). Use them through that crate.
//!
//! Each reads the head of an item, leaves its body unparsed, and hands what it found to one of
//! cpuguard's declarative macros.

#![forbid(unsafe_code)]

mod export;
mod fields;
mod item;
mod native;
mod options;
mod python;
mod signature;
mod tokens;

use proc_macro::TokenStream;
use quote::quote;

use item::{Item, ItemKind};
use options::Arguments;

type Expansion = syn::Result<proc_macro2::TokenStream>;

/// After a mistake the item is kept, so that it causes no further errors.
fn attribute(
    options: TokenStream,
    item: TokenStream,
    expand: fn(Arguments, Item) -> Expansion,
) -> TokenStream {
    let expanded =
        syn::parse(options).and_then(|options| expand(options, syn::parse(item.clone())?));
    expanded.map_or_else(
        |error| [error.into_compile_error().into(), item].into_iter().collect(),
        Into::into,
    )
}

#[proc_macro_attribute]
pub fn main(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute(options, item, |options, item| {
        if item.kind != ItemKind::Function {
            let advice =
                "`#[cpuguard::main]` goes on a function; elsewhere, write `cpuguard::guard!();`";
            return Err(syn::Error::new(item.keyword, advice));
        }
        let facade = &options.facade;
        Ok(quote! { #facade::guard! { #options } #item })
    })
}

#[proc_macro_attribute]
pub fn python(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute(options, item, python::expand)
}

#[proc_macro_attribute]
pub fn export(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute(options, item, export::expand)
}

#[doc(hidden)]
#[proc_macro]
pub fn remember(input: TokenStream) -> TokenStream {
    native::remember(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
