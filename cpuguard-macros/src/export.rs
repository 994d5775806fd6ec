//! Takes an exported function apart for `#[cpuguard::export]`.

use proc_macro::{Delimiter, Literal, Spacing, TokenStream, TokenTree};

use crate::arguments::Arguments;
use crate::tokens::{code, error, function_name, group, is_punct, is_word};

const ABIS: [&str; 5] = ["\"C\"", "\"C-unwind\"", "\"cdecl\"", "\"system\"", "\"system-unwind\""];

/// The function loses its export, which goes to a gate in front of it.
pub fn expand(mut arguments: Arguments, item: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = item.clone().into_iter().collect();
    let fail = |message| TokenStream::from_iter([error(&item, message), item.clone()]);
    let abi =
        tokens.iter().skip_while(|token| !is_word(token, "extern")).nth(1).map(ToString::to_string);
    let (Some(name), true) =
        (function_name(&item), abi.is_some_and(|abi| abi == "fn" || ABIS.contains(&abi.as_str())))
    else {
        return fail("`#[cpuguard::export]` goes on an `extern \"C\" fn`");
    };
    let mut signature = tokens.iter().skip_while(|token| !is_word(token, "fn"));
    let Some(inputs) = signature.find_map(|token| delimited(token, Delimiter::Parenthesis)) else {
        return item;
    };
    let mut result: Vec<TokenTree> =
        signature.skip(2).take_while(|token| !is_word(token, "where")).cloned().collect();
    result.pop_if(|body| {
        delimited(body, Delimiter::Brace).is_some() || delimited(body, Delimiter::None).is_some()
    });
    let value = match arguments.take("or_return") {
        Some(value) => value,
        None if result.is_empty() => code("()"),
        None => {
            return fail(
                "say what to return on an unsuitable CPU, as in `#[cpuguard::export(or_return = -1)]`",
            );
        }
    };
    let result = if result.is_empty() { code("()") } else { result.into_iter().collect() };
    let (symbol, function) = without_export(tokens);
    let symbol =
        symbol.unwrap_or_else(|| Literal::string(name.to_string().trim_start_matches("r#")).into());

    let described = [
        TokenStream::from_iter([symbol, name.into()]),
        group(Delimiter::Parenthesis, [parameters(inputs)]),
        group(Delimiter::Parenthesis, [result]),
        group(Delimiter::Bracket, field_paths(&value, &TokenStream::new())),
        group(Delimiter::Parenthesis, [value]),
        group(Delimiter::Bracket, arguments.take("message")),
        code(if is_shared_library() { "contain" } else { "stay_silent" }),
    ];
    let gate = arguments.invoke("__export", described.into_iter().collect());
    TokenStream::from_iter([gate, code("#[allow(non_snake_case)]"), function])
}

/// A static library's constructors end up among those of someone else's code.
fn is_shared_library() -> bool {
    let arguments: Vec<_> = std::env::args_os().collect();
    arguments.iter().any(|word| word == "cdylib")
        || !arguments.iter().any(|word| word == "staticlib")
}

fn delimited(token: &TokenTree, delimiter: Delimiter) -> Option<Vec<TokenTree>> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => {
            Some(group.stream().into_iter().collect())
        }
        _ => None,
    }
}

/// Removes `no_mangle` and `export_name`, and returns the latter's value.
fn without_export(tokens: Vec<TokenTree>) -> (Option<TokenTree>, TokenStream) {
    let (mut symbol, mut kept) = (None, Vec::new());
    for token in tokens {
        let attribute = delimited(&token, Delimiter::Bracket).unwrap_or_default();
        let inner = match &attribute[..] {
            [word, inner] if is_word(word, "unsafe") => {
                delimited(inner, Delimiter::Parenthesis).unwrap_or_default()
            }
            _ => attribute,
        };
        match &inner[..] {
            [word, rest @ ..] if is_word(word, "no_mangle") || is_word(word, "export_name") => {
                symbol = rest.last().cloned().or(symbol);
                kept.pop();
            }
            _ => kept.push(token),
        }
    }
    (symbol, kept.into_iter().collect())
}

/// Splits `name: rest` at its colon. A `::` is not one.
fn after_colon(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let is_joined = |at: usize| {
        matches!(&tokens[at], TokenTree::Punct(mark) if mark.as_char() == ':' && mark.spacing() == Spacing::Joint)
            && tokens.get(at + 1).is_some_and(|next| is_punct(next, ':'))
    };
    let colon = (1..tokens.len())
        .find(|&at| is_punct(&tokens[at], ':') && !is_joined(at) && !is_joined(at - 1))?;
    Some(&tokens[colon + 1..])
}

/// `argument0: T, argument1: U,` whatever the patterns were.
fn parameters(inputs: Vec<TokenTree>) -> TokenStream {
    let pieces =
        inputs.split(|token| is_punct(token, ',')).filter(|piece| !piece.is_empty()).enumerate();
    // A piece with no name is what follows a comma in a type's arguments.
    let parameter = |(at, piece): (usize, &[TokenTree])| match after_colon(piece) {
        Some(kind) => [code(&format!("argument{at}:")), kind.iter().cloned().collect(), code(",")],
        None => [TokenStream::new(), piece.iter().cloned().collect(), code(",")],
    };
    pieces.flat_map(parameter).collect()
}

/// `[a] [b.0]` for `S { a: 1, b: T(2) }`, and nothing for any other kind of expression.
fn field_paths(value: &TokenStream, parent: &TokenStream) -> Vec<TokenStream> {
    let tokens: Vec<TokenTree> = value.clone().into_iter().collect();
    let [path @ .., TokenTree::Ident(name), TokenTree::Group(fields)] = &tokens[..] else {
        return Vec::new();
    };
    let (name, is_tuple) = (name.to_string(), fields.delimiter() == Delimiter::Parenthesis);
    // `Some(1)` and `Status::Code(1)` are no structs.
    if !name.starts_with(char::is_uppercase)
        || is_tuple && (!path.is_empty() || ["Some", "Ok", "Err"].contains(&name.as_str()))
    {
        return Vec::new();
    }
    let (fields, mut paths) = (Vec::from_iter(fields.stream()), Vec::new());
    for (at, field) in
        fields.split(|token| is_punct(token, ',')).filter(|field| !field.is_empty()).enumerate()
    {
        let (name, value) = match after_colon(field) {
            _ if is_tuple => (Literal::usize_unsuffixed(at).into(), field),
            Some(value) => (field[0].clone(), value),
            None => return Vec::new(),
        };
        let path = TokenStream::from_iter([parent.clone(), name.into()]);
        let nested = field_paths(
            &value.iter().cloned().collect(),
            &TokenStream::from_iter([path.clone(), code(".")]),
        );
        paths.extend(if nested.is_empty() {
            vec![group(Delimiter::Bracket, [path])]
        } else {
            nested
        });
    }
    paths
}
