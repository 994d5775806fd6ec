//! Finds the fields that an `or_return` value writes out. The gate needs their types to choose
//! its registers, and only a field's path lets the expansion name its type.

use proc_macro2::{Literal, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{ExprPath, Member, Result, Token, braced, parenthesized, token};

use crate::tokens::{expression, list, with_tokens};

pub struct Field {
    /// Such as `a.0`.
    path: TokenStream,
    value: TokenStream,
    /// `Name { field: value }` is also how a union is written.
    only_member_of: Vec<Owner>,
}

struct Owner {
    name: TokenStream,
    member: TokenStream,
    /// Where it is in the whole value, such as `.a`.
    parent: TokenStream,
}

/// A struct expression with every field.
struct Written {
    name: TokenStream,
    fields: Vec<(TokenStream, TokenStream)>,
    has_braces: bool,
}

/// `a` and `b.0` for `S { a: 1, b: T(2) }`, and nothing for any other kind of expression.
pub fn of(value: &TokenStream) -> Vec<Field> {
    let Ok(Written { name, fields, has_braces }) = written.parse2(value.clone()) else {
        return Vec::new();
    };
    let (mut found, may_be_union) = (Vec::new(), has_braces && fields.len() == 1);
    for (member, value) in fields {
        let mut inner = of(&value);
        for Field { path, only_member_of, .. } in &mut inner {
            *path = quote!(#member . #path);
            for Owner { parent, .. } in only_member_of {
                *parent = quote!(. #member #parent);
            }
        }
        if inner.is_empty() {
            inner.push(Field { path: member.clone(), value, only_member_of: Vec::new() });
        }
        for field in inner.iter_mut().filter(|_| may_be_union) {
            let (name, member, parent) = (name.clone(), member.clone(), TokenStream::new());
            field.only_member_of.push(Owner { name, member, parent });
        }
        found.append(&mut inner);
    }
    found
}

/// The expression that describes each field of the type `whole`.
pub fn describe(fields: &[Field], facade: &TokenStream, whole: &TokenStream) -> Vec<TokenStream> {
    let leading_floats = fields.iter().take_while(|field| has_float(field.value.clone())).count();
    let describe = |(position, Field { path, only_member_of, .. }): (usize, &Field)| {
        let field = quote!(#facade::__private::field!(#whole; #path));
        match &only_member_of[..] {
            [] => field,
            // It matters only before the first integer. rustc rejects this pattern for a union.
            owners if position < leading_floats => {
                let patterns = owners.iter().map(|Owner { name, member, parent }| {
                    quote!(let #name { #member: _, .. } = (*whole) #parent;)
                });
                quote!({ let _ = |whole: &#whole| { #(#patterns)* }; #field })
            }
            _ => quote!(#field.or_union()),
        }
    };
    fields.iter().enumerate().map(describe).collect()
}

/// A wrong answer can only make a value fail to compile.
fn has_float(value: TokenStream) -> bool {
    value.into_iter().any(|token| match token {
        TokenTree::Ident(name) => name == "f32" || name == "f64",
        TokenTree::Group(group) => has_float(group.stream()),
        other => syn::parse2::<syn::LitFloat>(other.into()).is_ok(),
    })
}

fn written(input: ParseStream) -> Result<Written> {
    let (ExprPath { path, qself, .. }, name) = with_tokens(input, |input| input.parse())?;
    // Rust's naming rules are the only way to tell a struct from a function or an enum's variant.
    let names = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
    let is_type = |name: &String| name.starts_with(char::is_uppercase);
    let (last, modules) = names.split_last().ok_or_else(|| input.error("no path"))?;
    if qself.is_some() || modules.iter().any(is_type) || ["Some", "Ok", "Err"].contains(&&**last) {
        return Err(input.error("a variant"));
    }
    let inner;
    if input.peek(token::Brace) {
        braced!(inner in input);
        return Ok(Written { name, fields: list(&inner, named_field)?, has_braces: true });
    } else if !is_type(last) {
        return Err(input.error("a function"));
    }
    parenthesized!(inner in input);
    let numbered = |(at, value)| (Literal::usize_unsuffixed(at).into_token_stream(), value);
    let fields = list(&inner, expression)?.into_iter().enumerate().map(numbered).collect();
    Ok(Written { name, fields, has_braces: false })
}

fn named_field(input: ParseStream) -> Result<(TokenStream, TokenStream)> {
    let (_, member) = with_tokens(input, |input| input.parse::<Member>())?;
    match input.parse::<Option<Token![:]>>()? {
        Some(_) => Ok((member, expression(input)?)),
        None => Ok((member.clone(), member)),
    }
}
