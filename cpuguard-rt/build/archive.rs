//! Writes static libraries in the common `ar` format.

fn member(name: &str, bytes: &[u8]) -> Vec<u8> {
    let name = format!("{name}/");
    let header = format!("{name:16}{:12}{:6}{:6}{:8}{:<10}`\n", "0", "0", "0", "644", bytes.len());
    [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
}

const MAGIC: &[u8] = b"!<arch>\n";

/// rustc indexes these when it copies them into this crate's rlib.
pub fn unindexed(objects: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let members = objects.iter().flat_map(|(name, bytes)| member(name, bytes));
    MAGIC.iter().copied().chain(members).collect()
}

/// For an archive that reaches the linker as it is. Each object comes with the symbols that it defines.
pub fn indexed(objects: &[(&str, Vec<u8>, Vec<String>)]) -> Vec<u8> {
    let index = |mut offset: usize| {
        let (mut numbers, mut names) = (vec![0], String::new());
        for (name, bytes, symbols) in objects {
            for symbol in symbols {
                numbers.push(offset as u32);
                names += &format!("{symbol}\0");
            }
            offset += member(name, bytes).len();
        }
        numbers[0] = numbers.len() as u32 - 1;
        let numbers = Vec::from_iter(numbers.into_iter().flat_map(u32::to_be_bytes));
        member("", &[&numbers, names.as_bytes()].concat())
    };
    let mut archive = [MAGIC, &index(MAGIC.len() + index(0).len())].concat();
    archive.extend(objects.iter().flat_map(|(name, bytes, _)| member(name, bytes)));
    archive
}
