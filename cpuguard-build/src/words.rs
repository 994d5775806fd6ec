//! Features to and from `String`s, for code that may allocate.

use cpuguard_rt::feature::names::edit_distance;
use cpuguard_rt::{Arch, FeatureList, Set, Text};

fn written(write: impl Fn(&mut Text)) -> String {
    let mut measure = Text::new(&mut []);
    write(&mut measure);
    let mut buffer = vec![0; measure.length()];
    let mut text = Text::new(&mut buffer);
    write(&mut text);
    String::from_utf8_lossy(text.written()).into_owned()
}

pub fn parse(arch: Arch, text: &str) -> Result<FeatureList, String> {
    FeatureList::parse(arch.table(), text.as_bytes())
        .map_err(|word| written(|text| word.explain(&[arch], text)))
}

/// `avx avx2`
pub fn list(arch: Arch, features: Set) -> String {
    written(|text| arch.table().write(features, " ", text))
}

/// The shortest baseline that covers `required` on a target that guarantees `given`: `x86-64-v2+adx`.
pub fn as_level(arch: Arch, given: Set, required: Set) -> String {
    written(|text| arch.table().write_as_level(given | required, required, text))
}

/// What to add to an error about `word`, which is none of `known`.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    let distance = |name: &&&str| edit_distance(word.as_bytes(), name.as_bytes());
    match known.iter().min_by_key(distance).filter(|name| distance(name) <= 3) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of: {}", known.join(", ")),
    }
}
