//! An attribute's options.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

use crate::tokens::{code, group, is_punct, is_word, located};

pub struct Arguments {
    /// The path of the `cpuguard` crate.
    facade: TokenStream,
    options: Vec<Vec<TokenTree>>,
}

impl Arguments {
    pub fn parse(arguments: TokenStream) -> Arguments {
        let mut parsed = Arguments { facade: TokenStream::new(), options: split(arguments) };
        parsed.facade = parsed.take("crate").unwrap_or_else(facade_path);
        parsed
    }

    /// Removes the option `name = value`, and returns the value.
    pub fn take(&mut self, name: &str) -> Option<TokenStream> {
        let is_it = |option: &Vec<_>| matches!(&option[..], [key, sign, _, ..] if is_word(key, name) && is_punct(sign, '='));
        let position = self.options.iter().position(is_it)?;
        Some(self.options.remove(position).into_iter().skip(2).collect())
    }

    /// `cpuguard::name! { leading options }`
    pub fn invoke(&self, name: &str, leading: TokenStream) -> TokenStream {
        let body = group(Delimiter::Brace, [leading, self.checked(&self.options)]);
        TokenStream::from_iter([self.facade.clone(), code(&format!("::{name}!")), body])
    }

    /// Wraps each string in a call that checks it, placed so that an error points at the string.
    fn checked(&self, options: &[Vec<TokenTree>]) -> TokenStream {
        let check = |option: &Vec<TokenTree>| match &option[..] {
            [key, sign, value @ TokenTree::Literal(_)] if is_punct(sign, '=') => {
                let inputs = group(
                    Delimiter::Parenthesis,
                    [code(&format!("{:?},", key.to_string())), value.clone().into()],
                );
                let call = TokenStream::from_iter([
                    self.facade.clone(),
                    code("::__private::checked"),
                    inputs,
                ]);
                [key.clone(), sign.clone()].into_iter().chain(located(call, value.span())).collect()
            }
            [key, TokenTree::Group(list)] => {
                let mut checked = Group::new(list.delimiter(), self.checked(&split(list.stream())));
                checked.set_span(list.span());
                TokenStream::from_iter([key.clone(), checked.into()])
            }
            other => other.iter().cloned().collect(),
        };
        options.iter().flat_map(|option| [check(option), code(",")]).collect()
    }
}

fn split(list: TokenStream) -> Vec<Vec<TokenTree>> {
    let tokens: Vec<TokenTree> = list.into_iter().collect();
    tokens
        .split(|token| is_punct(token, ','))
        .filter(|option| !option.is_empty())
        .map(<[_]>::to_vec)
        .collect()
}

/// The name that the user's manifest gives cpuguard. rustc, in which this runs, was told it as
/// `--extern name=.../libcpuguard-hash.rlib`.
fn facade_path() -> TokenStream {
    let names: Vec<String> = std::env::args_os()
        .filter_map(|argument| {
            let (name, path) = argument.to_str()?.split_once('=')?;
            let name = name.rsplit(':').next()?;
            let is_name = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
            let file = std::path::Path::new(path).file_name()?.to_str()?;
            (is_name && file.starts_with("libcpuguard-")).then(|| name.to_owned())
        })
        .collect();
    match &names[..] {
        [name, ..] if !names.iter().any(|name| name == "cpuguard") => code(&format!("::{name}")),
        _ => code("::cpuguard"),
    }
}
