//! An attribute's options.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Ident, LitStr, Result, Token, parenthesized, token};

use crate::tokens::{expression, list, located};

pub struct Arguments {
    /// The path of the `cpuguard` crate.
    pub facade: TokenStream,
    settings: Vec<Setting>,
}

pub struct Setting {
    pub name: Ident,
    pub value: Value,
}

pub enum Value {
    Flag,
    Expression(TokenStream),
    List(Vec<Setting>),
}

pub fn settings(input: ParseStream) -> Result<Vec<Setting>> {
    let settings = list(input, |input| {
        let name = Ident::parse_any(input)?;
        let value = if input.parse::<Option<Token![=]>>()?.is_some() {
            Value::Expression(expression(input)?)
        } else if input.peek(token::Paren) {
            let inner;
            parenthesized!(inner in input);
            Value::List(settings(&inner)?)
        } else {
            Value::Flag
        };
        Ok(Setting { name, value })
    })?;
    for (at, Setting { name, .. }) in settings.iter().enumerate() {
        if settings[..at].iter().any(|earlier| earlier.name == *name) {
            return Err(Error::new(name.span(), format!("`{name}` is given more than once")));
        }
    }
    Ok(settings)
}

impl Parse for Arguments {
    fn parse(input: ParseStream) -> Result<Arguments> {
        let mut options = Arguments { facade: TokenStream::new(), settings: settings(input)? };
        options.facade = options.take("crate", "other::cpuguard")?.unwrap_or_else(path_as_written);
        Ok(options)
    }
}

impl Arguments {
    /// Removes the option `name = value`, and returns the value.
    pub fn take(&mut self, name: &str, example: &str) -> Result<Option<TokenStream>> {
        let position = self.settings.iter().position(|setting| setting.name == name);
        match position.map(|position| self.settings.remove(position)) {
            None => Ok(None),
            Some(Setting { value: Value::Expression(value), .. }) => Ok(Some(value)),
            Some(Setting { name, .. }) => Err(Error::new(
                name.span(),
                format!("expected a value, as in `{name} = {example}`"),
            )),
        }
    }

    /// Checks that only the options of a library's guard are left. `taken` names the others.
    pub fn are_for_a_library(&self, taken: &str) -> Result<()> {
        match self.settings.iter().find(|it| it.name != "require" && it.name != "help") {
            Some(Setting { name, .. }) => {
                let advice =
                    format!("unknown option `{name}`; expected {taken}`require` or `help`");
                Err(Error::new(name.span(), advice))
            }
            None => Ok(()),
        }
    }

    /// Wraps each string in a call that checks it, placed so that an error points at the string.
    fn checked(&self, settings: &[Setting]) -> TokenStream {
        let check = |Setting { name, value }: &Setting| match value {
            Value::Flag => quote!(#name,),
            Value::Expression(value) => match syn::parse2::<LitStr>(value.clone()) {
                Ok(text) => {
                    let (facade, key) = (located(&self.facade, text.span()), name.to_string());
                    quote_spanned!(text.span()=> #name = #facade::__private::checked(#key, #value),)
                }
                Err(_) => quote!(#name = #value,),
            },
            Value::List(inner) => {
                let inner = self.checked(inner);
                quote!(#name(#inner),)
            }
        };
        settings.iter().map(check).collect()
    }
}

impl ToTokens for Arguments {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.checked(&self.settings));
    }
}

/// `check` for `#[check::main]`, so that a renamed dependency needs no option.
fn path_as_written() -> TokenStream {
    let written = Span::call_site().source_text().unwrap_or_default();
    let path = written
        .trim_start_matches(['#', '['])
        .split(['(', '{', '[', ']'])
        .next()
        .unwrap_or_default();
    let module = path.rsplit_once("::").map(|(module, _)| module);
    let module = module.filter(|module| syn::parse_str::<syn::Path>(module).is_ok());
    module.and_then(|module| module.parse().ok()).unwrap_or_else(|| quote!(::cpuguard))
}
