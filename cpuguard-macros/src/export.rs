//! `#[cpuguard::export]`

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Error, Ident, Result};

use crate::fields;
use crate::item::{Item, ItemKind};
use crate::options::Arguments;
use crate::signature::Signature;
use crate::tokens::{located, start_of};

/// Those that are the C convention wherever the gate is assembly.
const ABIS: [&str; 8] = [
    "C",
    "C-unwind",
    "cdecl",
    "cdecl-unwind",
    "stdcall",
    "stdcall-unwind",
    "system",
    "system-unwind",
];

/// The function loses its export, which goes to a gate in front of it.
pub fn expand(mut options: Arguments, mut item: Item) -> Result<TokenStream> {
    let abi = abi(&item)?;
    let Signature { name, parameters, result } = syn::parse2(item.rest.clone())?;
    let symbol = item.take_symbol()?.ok_or_else(|| {
        Error::new(name.span(), "this function is not exported; add `#[unsafe(no_mangle)]`")
    })?;
    let value = options.take("or_return", "-1")?;
    let message = options.take("message", "mylib_cpu_error")?.map(function_name).transpose()?;
    options.are_for_a_library("`or_return`, `message`, ")?;
    let value = match (value, &result) {
        (Some(value), _) => value,
        (None, None) => quote!(()),
        (None, Some(result)) => {
            let advice = "say what to return on an unsuitable CPU, as in `#[cpuguard::export(or_return = -1)]`";
            return Err(Error::new(start_of(result), advice));
        }
    };

    let (facade, result) = (&options.facade, result.unwrap_or_else(|| quote!(())));
    let fields = fields::describe(&value, facade, &result);
    let at_value = located(facade, start_of(&value));
    let plan = quote_spanned!(start_of(&value)=> #at_value::__private::plan(#fields));
    Ok(quote! {
        #facade::__export! {
            (#symbol) #abi #name (#parameters) (#result) (#value) (#plan) [#message] #options
        }
        #[allow(non_snake_case)]
        #item
    })
}

fn abi(item: &Item) -> Result<String> {
    const ADVICE: &str = "`#[cpuguard::export]` goes on an `extern \"C\" fn`";
    match (&item.abi, &item.asyncness) {
        (Some(abi), None) if item.kind == ItemKind::Function => match abi.value() {
            name if ABIS.contains(&name.as_str()) => Ok(name),
            _ => Err(Error::new(abi.span(), "this ABI cannot be guarded; use \"C\" or \"system\"")),
        },
        (_, Some(word)) => Err(Error::new(word.span, "an exported function cannot be `async`")),
        _ => Err(Error::new(item.keyword, ADVICE)),
    }
}

fn function_name(tokens: TokenStream) -> Result<Ident> {
    let advice = "expected a name for the function, as in `message = mylib_cpu_error`";
    syn::parse2(tokens.clone()).map_err(|_| Error::new(start_of(&tokens), advice))
}
