//! The item that an attribute stands on, as far as its name.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{Abi, Ident, LitStr, Result, Token, Visibility, bracketed, parenthesized};

use crate::tokens::with_tokens;

#[derive(PartialEq)]
pub enum ItemKind {
    Function,
    Module,
    Other,
}

pub struct Item {
    pub attributes: Vec<Attribute>,
    pub kind: ItemKind,
    /// Where `fn`, `mod` or the like stands.
    pub keyword: Span,
    pub asyncness: Option<Token![async]>,
    /// The ABI of an `extern` function.
    pub abi: Option<LitStr>,
    /// The name, and all that follows it.
    pub rest: TokenStream,
    /// From the visibility to the keyword.
    head: TokenStream,
}

pub struct Attribute {
    /// The last part of its path, inside any `unsafe(...)`.
    pub name: String,
    /// What follows the path.
    pub arguments: TokenStream,
    pub whole: TokenStream,
}

pub fn attributes(input: ParseStream) -> Result<Vec<Attribute>> {
    fn contents(input: ParseStream) -> Result<(String, TokenStream)> {
        if input.parse::<Option<Token![unsafe]>>()?.is_some() {
            let inner;
            parenthesized!(inner in input);
            return contents(&inner);
        }
        let path = syn::Path::parse_mod_style(input)?;
        let name = path.segments.last().map(|last| last.ident.to_string());
        Ok((name.unwrap_or_default(), input.parse()?))
    }
    let mut attributes = Vec::new();
    while input.peek(Token![#]) {
        let ((name, arguments), whole) = with_tokens(input, |input| {
            let inner;
            input.parse::<Token![#]>()?;
            bracketed!(inner in input);
            contents(&inner)
        })?;
        attributes.push(Attribute { name, arguments, whole });
    }
    Ok(attributes)
}

impl Parse for Item {
    fn parse(input: ParseStream) -> Result<Item> {
        let attributes = attributes(input)?;
        let ((asyncness, abi, keyword, kind), head) = with_tokens(input, |input| {
            input.parse::<Visibility>()?;
            input.parse::<Option<Token![const]>>()?;
            let asyncness = input.parse()?;
            input.parse::<Option<Token![unsafe]>>()?;
            let abi = input.parse::<Option<Abi>>()?;
            let abi = abi.map(|abi| abi.name.unwrap_or(LitStr::new("C", abi.extern_token.span)));
            let keyword = input.span();
            let kind = if input.parse::<Option<Token![fn]>>()?.is_some() {
                ItemKind::Function
            } else if input.parse::<Option<Token![mod]>>()?.is_some() {
                ItemKind::Module
            } else {
                ItemKind::Other
            };
            Ok((asyncness, abi, keyword, kind))
        })?;
        Ok(Item { attributes, kind, keyword, asyncness, abi, head, rest: input.parse()? })
    }
}

impl Item {
    pub fn name(&self) -> Result<Ident> {
        let first = |input: ParseStream| {
            input.parse().and_then(|name| input.parse::<TokenStream>().map(|_| name))
        };
        first.parse2(self.rest.clone())
    }

    /// Removes `no_mangle` and `export_name`, and returns the expression for the symbol that they gave.
    pub fn take_symbol(&mut self) -> Result<Option<TokenStream>> {
        let symbol = self.symbol()?;
        self.attributes.retain(|it| it.name != "no_mangle" && it.name != "export_name");
        Ok(symbol)
    }

    pub fn symbol(&self) -> Result<Option<TokenStream>> {
        let find = |name: &str| self.attributes.iter().find(|attribute| attribute.name == name);
        Ok(match (find("export_name"), find("no_mangle")) {
            (Some(attribute), _) => Some(attribute.arguments.clone().into_iter().skip(1).collect()),
            (None, Some(_)) => {
                Some(syn::ext::IdentExt::unraw(&self.name()?).to_string().into_token_stream())
            }
            (None, None) => None,
        })
    }
}

impl ToTokens for Item {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.attributes.iter().map(|attribute| attribute.whole.clone()));
        tokens.extend([self.head.clone(), self.rest.clone()]);
    }
}
