//! The variants that the user asks for, their order and their names.

use anyhow::{Result, anyhow, bail, ensure};
use cpuguard_build::internal::Baseline;
use cpuguard_rt::feature::next_word;
use cpuguard_rt::{Arch, Set};

pub struct Variant {
    pub baseline: Baseline,
    /// What follows the program's name in its file's name.
    pub suffix: String,
}

/// Best first. That one has the program's own name.
pub fn ordered(arch: Arch, texts: &[String]) -> Result<Vec<Variant>> {
    let parse =
        |text: &String| Baseline::parse(arch, text, "--variants").map_err(|error| anyhow!(error));
    let mut baselines = texts.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let apart = Vec::from_iter(texts.iter().map(|text| split_at_nested_levels(arch, text)));
    if let Some((text, _)) = texts.iter().zip(&apart).find(|(_, parts)| parts.len() > 1) {
        bail!(
            "`{text}` is one variant, and one of its levels contains another. \
             Give each variant as a word of its own: --variants {}",
            apart.concat().join(" ")
        );
    }
    baselines.sort_by_key(|baseline| {
        (std::cmp::Reverse(baseline.allowed(arch).rows().count()), baseline.allowed(arch))
    });
    for pair in baselines.windows(2) {
        ensure!(
            pair[0].allowed(arch) != pair[1].allowed(arch),
            "the variants `{}` and `{}` are the same",
            pair[0].text,
            pair[1].text
        );
    }
    ensure!(
        baselines.iter().all(|baseline| !baseline.allowed(arch).is_empty()),
        "a variant is empty"
    );
    let variant = |(at, baseline): (usize, Baseline)| {
        let words = Vec::from_iter(baseline.text.split([',', '+']).flat_map(str::split_whitespace));
        Variant {
            suffix: if at == 0 {
                String::new()
            } else {
                format!("-{}", words.join("-").to_lowercase())
            },
            baseline,
        }
    };
    Ok(baselines.into_iter().enumerate().map(variant).collect())
}

/// The variants that `text` was meant to be. Two levels make sense in one variant only if neither
/// contains the other, as in `armv9-a+armv8.6-a`.
fn split_at_nested_levels(arch: Arch, text: &str) -> Vec<String> {
    let (mut parts, mut words, mut levels) = (Vec::new(), Vec::new(), Vec::<Set>::new());
    let mut text = text.as_bytes();
    while let (word @ [_, ..], rest) = next_word(text) {
        if let Some(level) = arch.table().level(word) {
            if levels.iter().any(|other| other.contains(level) || level.contains(*other)) {
                parts.push(std::mem::take(&mut words).join("+"));
                levels.clear();
            }
            levels.push(level);
        }
        words.push(String::from_utf8_lossy(word));
        text = rest;
    }
    parts.push(words.join("+"));
    parts
}

#[test]
fn only_nested_levels_are_taken_for_several_variants() {
    let split = |arch, text| split_at_nested_levels(arch, text).join(" ");
    assert_eq!(split(Arch::X86_64, "x86-64-v3,adx x86-64"), "x86-64-v3+adx x86-64");
    assert_eq!(split(Arch::X86_64, "x86-64+x86-64-v2"), "x86-64 x86-64-v2");
    assert_eq!(split(Arch::X86_64, "avx2,x86-64-v3,aes"), "avx2+x86-64-v3+aes");
    assert_eq!(split(Arch::Aarch64, "armv9-a,armv8.6-a,armv8-a"), "armv9-a+armv8.6-a armv8-a");
}
