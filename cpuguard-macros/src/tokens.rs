//! Small helpers for reading and making tokens.

use proc_macro::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};

pub fn code(text: &str) -> TokenStream {
    text.parse().expect("the macro's own code is valid")
}

pub fn group(delimiter: Delimiter, parts: impl IntoIterator<Item = TokenStream>) -> TokenStream {
    TokenTree::from(Group::new(delimiter, parts.into_iter().collect())).into()
}

/// Makes the outermost tokens appear to stand at `span`.
pub fn located(tokens: TokenStream, span: Span) -> TokenStream {
    let relocate = |mut token: TokenTree| {
        token.set_span(span);
        token
    };
    tokens.into_iter().map(relocate).collect()
}

/// A compile error at the first of `tokens`.
pub fn error(tokens: &TokenStream, message: &str) -> TokenStream {
    let span = tokens.clone().into_iter().next().map_or(Span::call_site(), |token| token.span());
    located(code(&format!("::core::compile_error! {{ {} }}", Literal::string(message))), span)
}

pub fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident.to_string() == word)
}

/// The name that follows `keyword` in an item.
pub fn name_after(keyword: &str, item: &TokenStream) -> Option<Ident> {
    match item.clone().into_iter().skip_while(|token| !is_word(token, keyword)).nth(1)? {
        TokenTree::Ident(name) => Some(name),
        // A name that another macro has passed on.
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            match group.stream().into_iter().next()? {
                TokenTree::Ident(name) => Some(name),
                _ => None,
            }
        }
        _ => None,
    }
}

pub fn function_name(item: &TokenStream) -> Option<Ident> {
    name_after("fn", item)
}
