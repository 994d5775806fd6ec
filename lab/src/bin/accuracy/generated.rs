//! Programs whose C library is built above the baseline, each with a twin that checks the CPU first.
//!
//! Every program also asks the CPU for another purpose, as any that uses `memchr` does. QEMU
//! confirms that the one crashes and that its twin runs.

use std::fs;
use std::path::Path;

use cpuguard_lab::tools::{AARCH64, host, lab, llvm, qemu};
use cpuguard_lab::{Project, Run};

use crate::case::{Case, Half};

/// A name, a dependency, and the body of a function that has the library work on `data`.
#[rustfmt::skip]
const LIBRARIES: [(&str, &str, &str); 9] = [
    ("lz4", "lz4 = '1'", "lz4::block::compress(data, None, true).unwrap().len()"),
    ("xz", "xz2 = { version = '0.1', features = ['static'] }", "std::io::copy(&mut xz2::read::XzEncoder::new(data, 1), &mut std::io::sink()).unwrap() as usize"),
    ("zlib", "libz-sys = { version = '1', default-features = false, features = ['static', 'libc'] }", "{ let (mut out, mut n) = (vec![0; 99999], 99999); unsafe { libz_sys::compress(out.as_mut_ptr(), &mut n, data.as_ptr(), data.len() as _) }; n as usize }"),
    ("bzip2", "bzip2 = { version = '0.5', features = ['static'] }", "std::io::copy(&mut bzip2::read::BzEncoder::new(data, bzip2::Compression::fast()), &mut std::io::sink()).unwrap() as usize"),
    ("miniz", "miniz-sys = '0.1'", "{ use miniz_sys as _; unsafe extern \"C\" { fn mz_compress(out: *mut u8, n: &mut u64, data: *const u8, size: usize); } let (mut out, mut n) = (vec![0; 99999], 99999); unsafe { mz_compress(out.as_mut_ptr(), &mut n, data.as_ptr(), data.len()) }; n as usize }"),
    ("zstd", "zstd = '0.13'", "zstd::encode_all(data, 3).unwrap().len()"),
    ("brotli", "brotli2 = '0.3'", "std::io::copy(&mut brotli2::read::BrotliEncoder::new(data, 5), &mut std::io::sink()).unwrap() as usize"),
    ("lzfse", "lzfse = '0.2'", "lzfse::encode_buffer(data, &mut vec![0; 99999]).unwrap()"),
    ("oniguruma", "onig = { version = '6', default-features = false }", "onig::Regex::new(\"(?i)[a-f]+[0-9]\").unwrap().find_iter(&String::from_utf8_lossy(data)).count()"),
];

/// A name, and how `main` gets to `work` when the program's argument is `go`.
#[rustfmt::skip]
const WAYS: [(&str, &str); 8] = [
    ("direct", "work(&data)"),
    ("option", "if options.go { work(&data) } else { 0 }"),
    ("subcommand", "match black_box(options.mode) { 0 => data.len(), 1 => data.iter().filter(|&&it| it > 9).count(), 2 => work(&data), _ => unreachable!() }"),
    ("object", "{ let all: Vec<Box<dyn Fn(&[u8]) -> usize>> = vec![Box::new(|it| it.len()), Box::new(|it| work(it))]; black_box(all)[options.go as usize](&data) }"),
    ("table", "{ static ALL: [fn(&[u8]) -> usize; 3] = [<[u8]>::len, |it| it[0] as usize, work]; black_box(&ALL)[options.mode as usize](&data) }"),
    ("thread", "std::thread::scope(|scope| scope.spawn(|| if options.go { work(&data) } else { 1 }).join().unwrap())"),
    ("global", "{ static GO: AtomicBool = AtomicBool::new(false); GO.store(options.go, Relaxed); (0..black_box(2)).map(|_| if black_box(&GO).load(Relaxed) { work(&data) } else { 0 }).sum::<usize>() }"),
    ("wrong_check", "if LESSER { work(&data) } else { 0 }"),
];

struct Architecture {
    name: &'static str,
    target: &'static str,
    baseline: &'static str,
    /// QEMU's name for a CPU with about the baseline.
    model: &'static str,
    c_flags: &'static str,
    /// A check of all that the C needs, and one of too little.
    checks: [&'static str; 2],
}

fn architectures() -> [Architecture; 2] {
    [
        Architecture {
            name: "x86_64",
            target: host(),
            baseline: "x86-64-v2",
            model: "Nehalem",
            c_flags: "-O3 -march=x86-64-v3",
            checks: [
                r#"is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("lzcnt") && is_x86_feature_detected!("movbe")"#,
                r#"is_x86_feature_detected!("sse4.2")"#,
            ],
        },
        Architecture {
            name: "aarch64",
            target: AARCH64,
            baseline: "armv8-a",
            model: "cortex-a72",
            c_flags: "-O3 -march=armv8.2-a+sve",
            checks: [
                r#"std::arch::is_aarch64_feature_detected!("sve") && std::arch::is_aarch64_feature_detected!("lse")"#,
                r#"std::arch::is_aarch64_feature_detected!("crc")"#,
            ],
        },
    ]
}

fn source(call: &str, way: &str, [check, lesser]: [&str; 2], is_checked: bool) -> String {
    let (check, way) = (if is_checked { check } else { "true" }, way.replace("LESSER", lesser));
    format!(
        "#![allow(unused)]
        use std::hint::black_box;
        use std::sync::atomic::{{AtomicBool, Ordering::Relaxed}};
        struct Options {{ go: bool, mode: u8 }}
        fn work(data: &[u8]) -> usize {{ if {check} {{ {call} }} else {{ 0 }} }}
        fn main() {{
            let word = std::env::args().nth(1).unwrap_or_default();
            let options = black_box(Options {{ go: word == \"go\", mode: word.len() as u8 }});
            let data = Vec::from_iter((0..20_000u32).map(|at| (at * at % 251) as u8));
            black_box((memchr::memchr(250, &data), crc32fast::hash(&data)));
            black_box({way});
        }}"
    )
}

/// Every way of calling is in both halves.
pub fn cases(half: Half) -> Vec<Case> {
    let libraries = match half {
        Half::Quick => &LIBRARIES[..1],
        Half::Seen => &LIBRARIES[..6],
        Half::Unseen => &LIBRARIES[6..],
    };
    let mut cases = Vec::new();
    for ((at, library), arch) in
        libraries.iter().enumerate().flat_map(|it| architectures().map(|arch| (it, arch)))
    {
        let folder = lab("generated").join(format!("{}-{}", library.0, arch.name));
        if !folder.exists() {
            build(*library, &arch, at, &folder);
        }
        let mut names =
            Vec::from_iter(fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()));
        names.sort();
        cases.extend(names.into_iter().map(|name| {
            let text = name.to_str().unwrap();
            let symbols = if text.ends_with("stripped") { "stripped" } else { "with symbols" };
            Case {
                name: format!("{} {} {text}", library.0, arch.name),
                group: format!("{}, {symbols}", arch.name),
                file: folder.join(&name),
                baseline: arch.baseline.to_owned(),
                crashes: text.contains("crashing"),
            }
        }));
    }
    cases
}

/// Each way gets one linker and one LTO setting, and these rotate from library to library.
fn build(
    (name, dependency, call): (&str, &str, &str),
    arch: &Architecture,
    turn: usize,
    folder: &Path,
) {
    let manifest = format!("[dependencies]\nmemchr = '2'\ncrc32fast = '1'\n{dependency}");
    let mut project = Project::new("generated").manifest(&manifest).target(arch.target).own_lane();
    project = project.env("TARGET_CFLAGS", arch.c_flags).env("HOST_CFLAGS", arch.c_flags);
    let partial = folder.with_extension("partial");
    fs::create_dir_all(&partial).unwrap();
    let lld = format!("-Clink-arg=-B{}/gcc-ld -Clink-arg=-fuse-ld=lld", lab("llvm").display());
    let linkers =
        [("lld", &*lld), ("bfd", "-Clink-arg=-fuse-ld=bfd"), ("gold", "-Clink-arg=-fuse-ld=gold")];
    for (at, (way_name, way)) in WAYS.into_iter().enumerate() {
        let ((linker, flags), lto) = (linkers[(at + turn) % 3], ["off", "fat"][(at + turn) % 2]);
        let [crashing, checked] = [false, true].map(|is_checked| {
            let project = project.clone().env("CARGO_PROFILE_RELEASE_LTO", lto).main(&source(
                call,
                way,
                arch.checks,
                is_checked,
            ));
            project.cargo(&format!("rustc -- {flags}")).succeeds();
            let kind = if is_checked { "checked" } else { "crashing" };
            let file = partial.join(format!("{way_name}-{linker}-lto-{lto}-{kind}"));
            fs::copy(project.output("generated"), &file).unwrap();
            file
        });
        let run = |file: &Path| qemu(arch.name, arch.model, file).arg("go").run();
        run(&checked).succeeds();
        let crashes = !run(&crashing).status.success();
        for file in [&crashing, &checked] {
            if crashes {
                llvm("strip")
                    .arg(file)
                    .arg("-o")
                    .arg(file.with_extension("stripped"))
                    .run()
                    .succeeds();
            } else {
                fs::remove_file(file).unwrap();
            }
        }
        match crashes {
            true => _ = run(&crashing).faults(),
            false => println!("  left out, since it runs by luck: {name} {} {way_name}", arch.name),
        }
    }
    fs::rename(partial, folder).unwrap();
}
