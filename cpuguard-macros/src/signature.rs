//! What follows an exported function's name.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Error, GenericParam, Generics, Ident, Result, Token, Type, parenthesized};

use crate::item::attributes;
use crate::tokens::{a_type, list, start_of};

/// The gate is not generic, so in these types the function's lifetimes are all `'static`.
pub struct Signature {
    pub name: Ident,
    /// `argument0: T, argument1: U,` whatever the patterns were.
    pub parameters: TokenStream,
    /// `None` for `()`.
    pub result: Option<TokenStream>,
}

impl Parse for Signature {
    fn parse(input: ParseStream) -> Result<Signature> {
        let (name, lifetimes) = (input.parse()?, lifetimes(input.parse()?)?);
        let inputs;
        parenthesized!(inputs in input);
        let parameters = list(&inputs, parameter)?.into_iter().enumerate();
        let parameters = parameters.map(|(at, (conditions, kind))| {
            let (name, kind) = (format_ident!("argument{at}"), made_static(kind, &lifetimes));
            quote!(#conditions #name: #kind,)
        });
        let parameters = parameters.collect();
        let result = input.parse::<Option<Token![->]>>()?.map(|_| a_type(input)).transpose()?;
        let result = match result.map(|(syntax, tokens)| (syntax.map(ungrouped), tokens)) {
            None => None,
            Some((Some(Type::Tuple(tuple)), _)) if tuple.elems.is_empty() => None,
            Some((Some(Type::Never(_)), tokens)) => {
                let advice =
                    "on an unsuitable CPU this function must return; give it a result, or none";
                return Err(Error::new(start_of(&tokens), advice));
            }
            Some((_, tokens)) => Some(made_static(tokens, &lifetimes)),
        };
        input.parse::<TokenStream>()?;
        Ok(Signature { name, parameters, result })
    }
}

/// A type that another macro has passed on comes in an invisible group.
fn ungrouped(syntax: Type) -> Type {
    match syntax {
        Type::Group(group) => ungrouped(*group.elem),
        Type::Paren(group) => ungrouped(*group.elem),
        other => other,
    }
}

fn lifetimes(generics: Generics) -> Result<Vec<Ident>> {
    let generic = |name: Ident| {
        Err(Error::new(name.span(), "an exported function can be generic only over lifetimes"))
    };
    let lifetime = |parameter| match parameter {
        GenericParam::Lifetime(parameter) => Ok(parameter.lifetime.ident),
        GenericParam::Type(parameter) => generic(parameter.ident),
        GenericParam::Const(parameter) => generic(parameter.ident),
    };
    generics.params.into_iter().map(lifetime).collect()
}

/// Its `cfg` attributes and its type.
fn parameter(input: ParseStream) -> Result<(TokenStream, TokenStream)> {
    let conditions = attributes(input)?.into_iter().filter(|attribute| attribute.name == "cfg");
    let conditions = conditions.map(|attribute| attribute.whole).collect();
    // The pattern ends at the first colon that is not part of a path.
    while !input.peek(Token![...]) && (input.peek(Token![::]) || !input.peek(Token![:])) {
        if input.peek(Token![self]) {
            return Err(
                input.error("`#[cpuguard::export]` goes on a free function, not on a method")
            );
        } else if input.parse::<Option<Token![::]>>()?.is_none() {
            input.parse::<TokenTree>()?;
        }
    }
    input.parse::<Option<Token![:]>>()?;
    if input.peek(Token![...]) {
        return Err(
            input.error("a variadic function cannot be guarded; take a `va_list` or an array")
        );
    }
    Ok((conditions, a_type(input)?.1))
}

fn made_static(tokens: TokenStream, lifetimes: &[Ident]) -> TokenStream {
    let mut follows_quote = false;
    let replace = |token: TokenTree| {
        let is_lifetime = follows_quote;
        follows_quote = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '\'');
        match token {
            TokenTree::Ident(name) if is_lifetime && lifetimes.contains(&name) => {
                Ident::new("static", Span::call_site()).into()
            }
            TokenTree::Group(group) => {
                let mut changed =
                    Group::new(group.delimiter(), made_static(group.stream(), lifetimes));
                changed.set_span(group.span());
                changed.into()
            }
            other => other,
        }
    };
    tokens.into_iter().map(replace).collect()
}
