//! The variants that the user asks for, their order and their names.

use anyhow::{Result, anyhow, ensure};
use cpuguard_build::internal::Baseline;
use cpuguard_rt::Arch;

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
