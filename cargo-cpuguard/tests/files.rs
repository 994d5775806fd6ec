//! The commands on good, odd and damaged files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cpuguard_lab::{Outcome, Project, Run, scratch};

const REQUIRE: &str = r#"require(x86_64 = "adx", aarch64 = "sm4"), help = "\x1b[2J\u{9b}""#;
const NEEDED: &str = if cfg!(target_arch = "aarch64") { "sm4" } else { "adx" };

static PROGRAM: LazyLock<PathBuf> =
    LazyLock::new(|| Project::new("inspected").options(REQUIRE).build());

fn tool(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-cpuguard"));
    command.args(words.split(' ')).current_dir(std::env::temp_dir());
    command
}

fn on_bytes(words: &str, name: &str, bytes: &[u8]) -> Outcome {
    let path = scratch("files").join(name);
    fs::write(&path, bytes).unwrap();
    tool(words).arg(path).run()
}

fn wheel(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive
            .start_file(*name, zip::write::SimpleFileOptions::default().compression_level(Some(2)))
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn json(outcome: &Outcome) -> serde_json::Value {
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn inspect_reads_the_record_and_judges_it() {
    let inspect = |words| tool(words).arg(&*PROGRAM).run();
    assert_eq!(
        json(inspect("cpuguard inspect --json").succeeds().omits("\u{9b}"))["requires"],
        serde_json::json!([NEEDED])
    );
    inspect("inspect").succeeds().says("inspected 1.4.0").says("help:       ?[2J?\n");
    inspect("inspect --cpu nehalm").exits(2).says("no CPU name");
    if cfg!(target_arch = "x86_64") {
        inspect("inspect --cpu Broadwell").succeeds().says("Runs on that CPU");
        inspect("inspect --cpu x86-64-v4").exits(1).says("which lacks: adx");
        for (text, code) in [
            ("sse2 adx", 0),
            ("sse2 avx2", 1),
            ("fp asimd", 1),
            ("machdep.cpu.features: SSE SSE2", 2),
        ] {
            let from = scratch("files").join("from");
            fs::write(&from, text).unwrap();
            tool("inspect --from").arg(from).arg(&*PROGRAM).run().exits(code).says("that CPU");
        }
        assert_eq!(
            json(tool("host --json").env("CPUGUARD_SIMULATE", "x86-64-v2").run().succeeds())["level"],
            "x86-64-v2"
        );
    }
}

#[test]
fn a_universal_binary_has_the_records_of_its_halves() {
    let program = fs::read(&*PROGRAM).unwrap();
    let header =
        [0xcafe_babe, 1, 0x0100_0007, 3, 32, program.len() as u32, 0, 0].map(u32::to_be_bytes);
    on_bytes("inspect", "universal", &[header.as_flattened(), &program].concat())
        .succeeds()
        .says("(x86_64): inspected");
}

#[test]
fn each_kind_of_bad_file_has_its_message() {
    let program = fs::read(&*PROGRAM).unwrap();
    tool("inspect")
        .arg(env!("CARGO_BIN_EXE_cargo-cpuguard"))
        .run()
        .exits(2)
        .says("has no cpuguard record");
    for command in ["inspect", "audit"] {
        on_bytes(command, "short", &program[..program.len() / 2]).exits(2).says("damaged");
        on_bytes(command, "script", b"#!/bin/sh\n").exits(2).says("unknown format");
        on_bytes(command, "empty", b"").exits(2).says("unknown format");
        on_bytes(command, "short.whl", &wheel(&[("a", &program)])[..999])
            .exits(2)
            .says("damaged or oversized archive");
        tool(command).arg(scratch("files")).run().exits(2).says("not a regular file");
    }
    on_bytes("audit", "pure.whl", &wheel(&[("a.py", b"pass")]))
        .exits(2)
        .says("holds no executable");

    let mut bomb = wheel(&[("a.so", &program)]);
    let entry = bomb.windows(4).rposition(|magic| magic == b"PK\x01\x02").unwrap();
    bomb[entry + 24..][..4].copy_from_slice(&(3u32 << 30).to_le_bytes());
    on_bytes("audit", "bomb.whl", &bomb).exits(2).says("over 200 times its size");
    if cfg!(unix) {
        let sparse = tempfile::NamedTempFile::new().unwrap();
        sparse.as_file().set_len(5 << 30).unwrap();
        tool("audit").arg(sparse.path()).run().exits(2).says("over the limit of 4 GiB");
    }
}

#[test]
fn names_in_a_wheel_reach_neither_the_disk_nor_the_terminal() {
    let hostile = wheel(&[("../escaped\x1b[31m.so", &fs::read(&*PROGRAM).unwrap())]);
    on_bytes("audit", "names.whl", &hostile).succeeds().says("../escaped?[31m.so").omits("\x1b");
    assert!(!Path::exists(&std::env::temp_dir().join("../escaped\x1b[31m.so")));
}

#[test]
fn colour_and_closed_pipes() {
    tool("inspect --color always").arg(&*PROGRAM).run().says("\x1b[");
    tool("inspect")
        .env("CLICOLOR_FORCE", "1")
        .env("NO_COLOR", "1")
        .arg(&*PROGRAM)
        .run()
        .omits("\x1b[");
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    tool("host").stdout(closed).run().prints("");
}

#[test]
fn records_skip_what_is_unknown_and_survive_any_damage() {
    use cargo_cpuguard::binary::records::parse;
    let section = b"\0\0cpuguard-record=1\0later=x\0target=x86_64-a-b\0requires=adx avx9000\0\0\0cpuguard-record=1\0\0";
    let records = parse(section).unwrap();
    assert_eq!(
        (records.len(), records[0].requires().len(), records[0].required()),
        (2, 2, cpuguard_rt::feature::x86::ADX)
    );
    assert!(parse(b"cpuguard-record=2\0\0").unwrap_err().to_string().contains("format 2"));
    let mut random = fastrand::Rng::with_seed(7);
    let damaged = |_| {
        let mut bytes = section[..random.usize(1..=section.len())].to_vec();
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        parse(&bytes)
            .map(|records| Vec::from_iter(records.iter().map(|record| record.required())))
            .is_err()
    };
    assert!((0..2000).map(damaged).filter(|is_error| *is_error).count() > 500);
}
