//! Takes pieces of syntax as their tokens.

use proc_macro2::{TokenStream, TokenTree};
use syn::parse::ParseStream;
use syn::{ExprPath, Result, Token, Type};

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

pub fn a_type(input: ParseStream) -> Result<(Type, TokenStream)> {
    with_tokens(input, |input| input.parse())
}

/// An expression, up to the next comma. Only its paths and casts need parsing, since those alone
/// can hold a comma outside brackets. rustc checks the rest.
pub fn expression(input: ParseStream) -> Result<TokenStream> {
    if input.is_empty() || input.peek(Token![,]) {
        return Err(input.error("expected a value"));
    }
    let skip = |input: ParseStream| {
        while !input.is_empty() && !input.peek(Token![,]) {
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
