//! Finds the fields that an `or_return` value writes out. The gate needs their types to choose
//! its registers, and only a field's path lets the expansion name its type.
//!
//! Syntax cannot always tell a struct from a function, a union or an enum's variant. A wrong guess
//! here can make a value fail to compile, but never be returned wrongly: rustc checks each guess.

use proc_macro2::{Literal, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{ExprPath, LitInt, Member, Result, Token, braced, bracketed, parenthesized, token};

use crate::tokens::{expression, list, with_tokens};

/// A part of the value that is not written out any further.
struct Leaf {
    /// Such as `.a[1].0`.
    path: TokenStream,
    value: TokenStream,
    /// `Name { field: value }` is also how a union is written. These statements reject unions.
    unless_union: TokenStream,
}

/// An expression that lists every part of its type.
enum Written {
    Struct(TokenStream, Vec<(TokenStream, TokenStream)>),
    Tuple(TokenStream, Vec<TokenStream>),
    Array(Vec<TokenStream>),
}

#[derive(Default)]
struct Found {
    leaves: Vec<Leaf>,
    /// Statements that compile only if each tuple is a struct with just those fields.
    checks: TokenStream,
    /// The path of each struct that is written with one field, and that of the field.
    single_members: Vec<[TokenStream; 2]>,
}

/// The arguments of `plan`: the field for all of `value`, whose type is `whole`, and its parts.
pub fn describe(value: &TokenStream, facade: &TokenStream, whole: &TokenStream) -> TokenStream {
    let mut found = Found::default();
    // A call of anything but the result's own name is more likely a function or a variant.
    let names = Vec::from_iter(whole.clone().into_iter().map(|token| token.to_string()));
    let is_result = |name: &TokenStream| {
        name.clone()
            .into_iter()
            .any(|it| names.contains(&it.to_string()) && matches!(it, TokenTree::Ident(_)))
    };
    match written.parse2(value.clone()) {
        Ok(Written::Tuple(name, parts)) if parts.len() == 1 && !is_result(&name) => {}
        Ok(written) => found.add(written, &TokenStream::new(), &TokenStream::new()),
        Err(_) => {}
    }

    let Found { leaves, mut checks, single_members } = found;
    let describe = |path: &TokenStream| quote!(#facade::__private::field!(#whole; #path));
    let mut fields = Vec::from_iter(single_members.iter().map(|[owner, member]| {
        let [owner, member] = [owner, member].map(describe);
        quote!(#owner.beyond(#member))
    }));
    // A union matters only before the first integer.
    let before_integers =
        leaves.iter().take_while(|leaf| !is_plainly_no_float(&leaf.value)).count();
    for (position, Leaf { path, value, unless_union }) in leaves.into_iter().enumerate() {
        let field = with_enum_hint(describe(&path), &value);
        let is_known = unless_union.is_empty() || position < before_integers;
        checks.extend(is_known.then_some(unless_union));
        fields.push(if is_known { field } else { quote!(#field.or_union()) });
    }
    let whole_field = with_enum_hint(describe(&TokenStream::new()), value);
    quote!(#whole_field, &{ let _ = |_cpuguard_whole: &#whole| { #checks }; [#(#fields),*] })
}

/// A variant's name is in camel case, and a constant's or a function's is not.
fn with_enum_hint(field: TokenStream, value: &TokenStream) -> TokenStream {
    let head = |input: ParseStream| {
        let last =
            input.parse::<ExprPath>()?.path.segments.last().map(|last| last.ident.to_string());
        input.parse::<TokenStream>().map(|_| last.unwrap_or_default())
    };
    let name = head.parse2(value.clone()).unwrap_or_default();
    let is_camel_case = name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase);
    if is_camel_case { quote!(#field.or_enum()) } else { field }
}

impl Found {
    fn add(&mut self, written: Written, path: &TokenStream, unless_union: &TokenStream) {
        let (place, mut unless_union) = (quote!((*_cpuguard_whole) #path), unless_union.clone());
        let number = |at| Literal::usize_unsuffixed(at).into_token_stream();
        let parts = match written {
            Written::Struct(name, fields) => {
                if let [(member, _)] = &fields[..] {
                    unless_union.extend(quote!(let #name { #member: _, .. } = #place;));
                    self.single_members.push([path.clone(), quote!(#path . #member)]);
                }
                Vec::from_iter(fields.into_iter().map(|(member, value)| (quote!(. #member), value)))
            }
            Written::Tuple(name, values) => {
                let blanks = values.iter().map(|_| quote!(_));
                self.checks.extend(quote!(let #name(#(#blanks),*) = #place;));
                (0..).map(number).map(|at| quote!(. #at)).zip(values).collect()
            }
            Written::Array(values) => {
                (0..).map(number).map(|at| quote!([#at])).zip(values).collect()
            }
        };
        for (step, value) in parts {
            let path = quote!(#path #step);
            match self::written.parse2(value.clone()) {
                Ok(inner) => self.add(inner, &path, &unless_union),
                Err(_) => {
                    self.leaves.push(Leaf { path, value, unless_union: unless_union.clone() })
                }
            }
        }
    }
}

fn is_plainly_no_float(value: &TokenStream) -> bool {
    let text = value.to_string();
    let is_pointer_or_flag =
        ["None", "null", "as_ptr", "true", "false"].iter().any(|word| text.contains(word));
    is_pointer_or_flag
        || text == "()"
        || syn::parse_str::<LitInt>(text.trim_start_matches(['-', ' '])).is_ok()
}

fn written(input: ParseStream) -> Result<Written> {
    let inner;
    if input.peek(token::Bracket) {
        bracketed!(inner in input);
        return elements(&inner).map(Written::Array);
    }
    let (ExprPath { path, qself, .. }, name) = with_tokens(input, |input| input.parse())?;
    // Only the naming rules of Rust and C tell a type from a module or a function.
    let names = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
    let is_type = |name: &String| name.starts_with(char::is_uppercase) || name.ends_with("_t");
    let (last, modules) = names.split_last().ok_or_else(|| input.error("no path"))?;
    if qself.is_some() || modules.iter().any(is_type) || ["Some", "Ok", "Err"].contains(&&**last) {
        return Err(input.error("a variant"));
    } else if input.peek(token::Brace) {
        braced!(inner in input);
        return Ok(Written::Struct(name, list(&inner, named_field)?));
    } else if !is_type(last) || last.trim_end_matches("_t").contains('_') {
        return Err(input.error("a function"));
    }
    parenthesized!(inner in input);
    Ok(Written::Tuple(name, list(&inner, expression)?))
}

fn named_field(input: ParseStream) -> Result<(TokenStream, TokenStream)> {
    let (_, member) = with_tokens(input, |input| input.parse::<Member>())?;
    match input.parse::<Option<Token![:]>>()? {
        Some(_) => Ok((member, expression(input)?)),
        None => Ok((member.clone(), member)),
    }
}

/// A longer array is left whole: no convention returns it element by element.
fn elements(input: ParseStream) -> Result<Vec<TokenStream>> {
    const LONGEST: usize = 16;
    let ahead = input.fork();
    let first = expression(&ahead)?;
    let values = if ahead.peek(Token![;]) {
        expression(input)?;
        input.parse::<Token![;]>()?;
        vec![first; input.parse::<LitInt>()?.base10_parse::<usize>()?.min(LONGEST + 1)]
    } else {
        list(input, expression)?
    };
    if values.len() > LONGEST { Err(input.error("too long")) } else { Ok(values) }
}
