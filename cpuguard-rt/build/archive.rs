//! Writes static libraries in the common `ar` format.

fn member(name: &str, bytes: &[u8]) -> Vec<u8> {
    let header = format!("{name:16}{:12}{:6}{:6}{:8}{:<10}`\n", "0", "0", "0", "644", bytes.len());
    [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
}

const MAGIC: &[u8] = b"!<arch>\n";

/// rustc indexes these when it copies them into this crate's rlib.
pub fn unindexed(objects: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let members = objects.iter().flat_map(|(name, bytes)| member(&format!("{name}/"), bytes));
    MAGIC.iter().copied().chain(members).collect()
}

/// For an archive that reaches the linker as it is: one object, which defines one symbol.
pub fn indexed(name: &str, object: &[u8], symbol: &str) -> Vec<u8> {
    let index = |offset: usize| {
        let numbers = [1, offset as u32].map(u32::to_be_bytes);
        member("/", &[numbers.as_flattened(), symbol.as_bytes(), b"\0"].concat())
    };
    [MAGIC, &index(MAGIC.len() + index(0).len()), &member(&format!("{name}/"), object)].concat()
}
