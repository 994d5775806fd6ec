//! Takes pieces of syntax as their tokens.

use proc_macro2::{TokenStream, TokenTree};
use syn::parse::ParseStream;
use syn::{ExprPath, Result, Token, Type, token};

/// What `parser` makes, and the tokens that it has consumed.
pub fn with_tokens<T>(
    input: ParseStream,
    parser: impl FnOnce(ParseStream) -> Result<T>,
) -> Result<(T, TokenStream)> {
    let (mut cursor, mut tokens) = (input.cursor(), TokenStream::new());
    let parsed = parser(input)?;
    while let Some((token, next)) = cursor.token_tree().filter(|_| cursor < input.cursor()) {
        tokens.extend([token]);
        cursor = next;
    }
    Ok((parsed, tokens))
}

/// A type's tokens, and its syntax. Without its `full` feature, syn cannot read an array length or
/// a const argument that has statements in it. Such a type is only skipped.
pub fn a_type(input: ParseStream) -> Result<(Option<Type>, TokenStream)> {
    with_tokens(input, |input| {
        if input.fork().parse::<Type>().is_ok() {
            return input.parse().map(Some);
        }
        let mut depth = 0;
        let ends =
            || input.peek(Token![,]) || input.peek(Token![where]) || input.peek(token::Brace);
        while !input.is_empty() && (depth > 0 || !ends()) {
            if input.parse::<Option<Token![->]>>()?.is_none() {
                depth += i32::from(input.peek(Token![<])) - i32::from(input.peek(Token![>]));
                input.parse::<TokenTree>()?;
            }
        }
        Ok(None)
    })
}

/// An expression, up to the next comma or semicolon. Only its paths and casts need parsing, since those alone
/// can hold a comma outside brackets. rustc checks the rest.
pub fn expression(input: ParseStream) -> Result<TokenStream> {
    if input.is_empty() || input.peek(Token![,]) {
        return Err(input.error("expected a value"));
    }
    let skip = |input: ParseStream| {
        while !input.is_empty() && !input.peek(Token![,]) && !input.peek(Token![;]) {
            if input.parse::<Option<Token![as]>>()?.is_some() {
                Type::without_plus(input)?;
            } else if input.fork().parse::<ExprPath>().is_ok() {
                input.parse::<ExprPath>()?;
            } else {
                input.parse::<TokenTree>()?;
            }
        }
        Ok(())
    };
    Ok(with_tokens(input, skip)?.1)
}

/// Parses each item of a list whose items are separated by commas.
pub fn list<T>(input: ParseStream, item: impl Fn(ParseStream) -> Result<T>) -> Result<Vec<T>> {
    let mut items = Vec::new();
    while !input.is_empty() {
        items.push(item(input)?);
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(items)
}

/// Makes the outermost tokens appear to stand at `span`.
pub fn located(tokens: &TokenStream, span: proc_macro2::Span) -> TokenStream {
    let relocate = |mut token: TokenTree| {
        token.set_span(span);
        token
    };
    tokens.clone().into_iter().map(relocate).collect()
}

/// Where the first token is.
pub fn start_of(tokens: &TokenStream) -> proc_macro2::Span {
    tokens
        .clone()
        .into_iter()
        .next()
        .map_or_else(proc_macro2::Span::call_site, |first| first.span())
}
