//! `#[cpuguard::python]`

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, LitStr, Result, parenthesized};

use crate::item::{Item, ItemKind};
use crate::options::{Arguments, Value, settings};

pub fn expand(options: Arguments, item: Item) -> Result<TokenStream> {
    if item.kind == ItemKind::Other {
        return Err(Error::new(item.keyword, "`#[cpuguard::python]` goes above a `#[pymodule]`"));
    }
    options.are_for_a_library("")?;
    let (facade, module) = (&options.facade, module_name(&item)?);
    Ok(quote! { #facade::__guard! { Python #module {} #options } #item })
}

/// The name in the module's entry point: PyO3's `name` option, or else the item's own. A module
/// that is declared to have no entry point gets a dot before it.
fn module_name(item: &Item) -> Result<String> {
    let text = |tokens: TokenStream| syn::parse2::<LitStr>(tokens).ok().map(|text| text.value());
    let in_parentheses = |input: ParseStream| {
        let inner;
        parenthesized!(inner in input);
        settings(&inner)
    };
    let settings = (item.attributes.iter())
        .filter(|attribute| attribute.name == "pymodule" || attribute.name == "pyo3")
        .flat_map(|attribute| {
            in_parentheses.parse2(attribute.arguments.clone()).unwrap_or_default()
        });
    let (mut renamed, mut prefix) = (None, "");
    for setting in settings {
        match setting.value {
            Value::Expression(value) if setting.name == "name" => renamed = text(value),
            Value::Flag if setting.name == "submodule" => prefix = ".",
            _ => {}
        }
    }
    // Without PyO3, the item is the entry point itself.
    let by_hand = item.symbol()?.and_then(text);
    let by_hand = by_hand.and_then(|symbol| Some(symbol.split_once('_')?.1.to_owned()));
    Ok(prefix.to_owned() + &renamed.or(by_hand).unwrap_or(item.name()?.unraw().to_string()))
}
