//! The gate in front of an exported function: its arguments, its result and its convention.

use cpuguard_lab::tools::{AARCH64, MINGW, llvm, on, qemu, wine};
use cpuguard_lab::{Project, Run};

/// C's name for each type, Rust's, an `or_return` value, and a C test for that value.
#[rustfmt::skip]
const RESULTS: [(&str, &str, &str, &str); 34] = [
    ("signed char", "i8", "-3", "r == -3"),
    ("double", "f64", "-1.5", "r == -1.5"),
    ("const char *", "*const std::ffi::c_char", "c\"no\".as_ptr()", "r[1] == 'o'"),
    ("struct { long long a, b; }", "S<i64, i64>", "S { a: 1, b: 2 }", "r.a == 1 && r.b == 2"),
    ("struct { double a, b; }", "S<f64, f64>", "S { a: 1.0, b: 2.0 }", "r.a == 1 && r.b == 2"),
    ("struct { int a; double b; }", "S<i32, f64>", "S { a: 1, b: 2.0 }", "r.a == 1 && r.b == 2"),
    ("struct { float a, b; int c; }", "S<S<f32, f32>, i32>", "S { a: S { a: 1.0, b: 2.0 }, b: 3 }", "r.b == 2 && r.c == 3"),
    ("struct { int a; float b[3]; }", "S<i32, [f32; 3]>", "S { a: 1, b: [2.0, 3.0, 4.0] }", "r.b[0] == 2 && r.b[2] == 4"),
    ("struct { double a; long long b; }", "S<Metres, i64>", "S { a: Metres(2.5), b: 1 }", "r.a == 2.5 && r.b == 1"),
    ("struct { double a[7]; char b; }", "S<[f64; 7], u8>", "S { a: [4.0; 7], b: 5 }", "r.a[6] == 4 && r.b == 5"),
    ("struct { double a; long long b; }", "S<Metres, i64>", "S { a: units::Metres(2.5), b: 1 }", "r.a == 2.5 && r.b == 1"),
    ("struct { double a; long long b; }", "S<Named, i64>", "S { a: Named { value: 2.5 }, b: 1 }", "r.a == 2.5 && r.b == 1"),
    ("struct { long long a; double b; }", "S<Either, f64>", "S { a: Either { integer: 7 }, b: 2.0 }", "r.a == 7 && r.b == 2"),
    ("struct { int a; double b; }", "S<Code, f64>", "S::<Code, f64> { a: Code::Failed, b: 2.0 }", "r.a == 1 && r.b == 2"),
    ("struct { int tag, code; }", "Status", "Status::Failed { code: 9 }", "r.tag == 1 && r.code == 9"),
    ("struct __attribute__((packed)) { char a; int b; }", "Packed<u8, i32>", "Packed { a: 1, b: 2 }", "r.a == 1 && r.b == 2"),
    ("struct __attribute__((packed)) { int a; double b; }", "Packed<i32, f64>", "Packed { a: 1, b: 2.0 }", "r.a == 1 && r.b == 2"),
    ("struct __attribute__((packed)) { double a; int b; }", "Packed<f64, i32>", "Packed { a: 1.0, b: 2 }", "r.a == 1 && r.b == 2"),
    ("unsigned __int128", "u128", "3 << 64 | 4", "r >> 64 == 3 && (int) r == 4"),
    ("struct __attribute__((aligned(16))) { long long a; double b; }", "Wide", "Wide { a: 1, b: 2.0 }", "r.a == 1 && r.b == 2"),
    ("struct { long long a[40]; char b; }", "S<[i64; 40], u8>", "S { a: [4; 40], b: 5 }", "r.a[39] == 4 && r.b == 5"),
    ("struct { float a, b; }", "S<f32, f32>", "S { a: 1.0, b: 2.0 }", "r.a == 1 && r.b == 2"),
    ("struct { float a, b[2]; }", "S<f32, [f32; 2]>", "S { a: 1.0, b: [2.0, 3.0] }", "r.a == 1 && r.b[1] == 3"),
    ("struct { double a, b[3]; }", "S<Named, [f64; 3]>", "S { a: Named { value: 1.0 }, b: [2.0, 3.0, 4.0] }", "r.a == 1 && r.b[2] == 4"),
    ("struct { double a[2]; float b; }", "S<[f64; 2], f32>", "S { a: [1.0, 2.0], b: 3.0 }", "r.a[1] == 2 && r.b == 3"),
    ("struct { void *a; double b; }", "S<Option<extern \"C\" fn()>, f64>", "S { a: None, b: 2.0 }", "!r.a && r.b == 2"),
    ("struct { double a[2]; }", "S<[Metres; 2], ()>", "S { a: [Metres(1.0), Metres(2.0)], b: () }", "r.a[0] == 1 && r.a[1] == 2"),
    ("struct { float a[4]; }", "S<[[f32; 2]; 2], ()>", "S { a: [[1.0, 2.0]; 2], b: () }", "r.a[2] == 1 && r.a[3] == 2"),
    ("struct { int tag, code; }", "status_t", "status_t::Failed(9)", "r.tag == 1 && r.code == 9"),
    ("int", "i32", "FROM_ERRNO(4)", "r == -4"),
    ("struct { double a; }", "Metres", "Far(2.0)", "r.a == 4"),
    ("struct { void *a; char b; }", "S<std::mem::MaybeUninit<*mut u8>, bool>", "S { a: std::mem::MaybeUninit::zeroed(), b: true }", "!r.a && r.b"),
    ("struct { double a; long long b; }", "S<Named, i64>", "S { a: Named { value: HALF }, b: 1 }", "r.a == 0.5 && r.b == 1"),
    ("int", "i32", "fail::<i32, u8>()", "r == -5"),
];

const TYPES: &str = "
    #![deny(warnings)] #![forbid(dead_code, unused_unsafe)] #![allow(improper_ctypes_definitions, nonstandard_style)]
    use units::Metres;
    pub mod units { #[repr(C)] pub struct Metres(pub f64); }
    #[repr(C)] pub struct S<A, B> { a: A, b: B }
    #[repr(C)] pub struct Named { value: f64 }
    #[repr(C)] pub union Either { integer: i64, float: f64 }
    #[repr(C)] pub enum Code { Done, Failed }
    #[repr(C)] pub enum Status { Done, Failed { code: i32 } }
    #[repr(C, packed)] pub struct Packed<A, B> { a: A, b: B }
    #[repr(C, align(16))] pub struct Wide { a: i64, b: f64 }
    #[repr(C)] pub enum status_t { Done, Failed(i32) }
    pub const fn FROM_ERRNO(number: i32) -> i32 { -number }
    pub const fn Far(times: f64) -> Metres { Metres(times * 2.0) }
    pub const HALF: f64 = 0.5;
    pub static kind: u8 = 0;
    macro_rules! returning { ($type:ty) => { #[cpuguard::export] #[unsafe(no_mangle)] extern \"C\" fn passed_on() -> $type {} } }
    returning!(());
    #[cpuguard::export] #[unsafe(no_mangle)] extern \"C\" fn sized(_: &S<[u8; if true { 2 } else { 4 }], fn() -> u8>, _: u8) {}
    const fn fail<A, B>() -> i32 { -((size_of::<A>() + size_of::<B>()) as i32) }";

/// Each function takes more arguments than there are registers, and counts the calls that reach it
/// intact. The first calls come before the library's hook, and so take the gate's slow path.
fn signatures(project: Project) -> Project {
    let list = |each: &dyn Fn(usize) -> String| Vec::from_iter((1..=10).map(each)).join(", ");
    let (mut rust, mut c, mut calls) = (String::new(), String::new(), String::new());
    for (at, (c_type, rust_type, value, test)) in RESULTS.iter().enumerate() {
        let (parameters, intact) = (
            list(&|n| format!("i{n}: i32, f{n}: f64")),
            list(&|n| format!("i{n} == {n} && f{n} == {n}.5")),
        );
        rust += &format!(
            "#[cpuguard::export(or_return = {value})] #[unsafe(no_mangle)]
            pub extern \"C\" fn f{at}(mut count: *mut i32, _: *const S<u8, u8>, {parameters}) -> {rust_type} {{
                count = std::hint::black_box(count); unsafe {{ *count += ([{intact}] == [true; 10]) as i32 }}; {value} }}\n"
        );
        c += &format!(
            "typedef {c_type} T{at}; T{at} f{at}(int *, void *, {});\n",
            list(&|_| "int, double".into())
        );
        calls += &format!(
            "{{ T{at} r = f{at}(&count, 0, {}); right += {test}; }}\n",
            list(&|n| format!("{n}, {n}.5"))
        );
    }
    let nothing = r#"#[cpuguard::export] #[unsafe(export_name = concat!("re", "named"))] extern "C" fn nothing(count: &mut i32) -> () { *count += 100 }
        #[cpuguard::export(or_return = None)] #[unsafe(no_mangle)] extern "C" fn elided(both: &S<u8, u16>) -> Option<&u16> { Some(&both.b) }
        #[cpuguard::export(or_return = None)] #[unsafe(no_mangle)] extern "system" fn named<'a>(S { b, .. }: &'a S<u8, u16>, _: &u8) -> Option<&'a u16> where u8: Copy { Some(b) }"#;
    let main = format!(
        "#include <stdio.h>\n{c} void renamed(int *); int count, right; void calls(void) {{ {calls} renamed(&count); }}
        #ifndef _WIN32\n__attribute__((section(\".preinit_array\"), used))\n#endif\nvoid (*early)(void) = calls;
        int main(void) {{ if (!right) calls(); calls(); printf(\"%d %d\", count, right); }}"
    );
    let source = format!("{TYPES} {rust} {nothing}");
    project.library("'cdylib'", &source).file("main.c", &main)
}

#[test]
fn any_signature() {
    let link = |project: Project, compiler: &str, library: &str| {
        let project = signatures(project);
        project
            .command(compiler)
            .arg("main.c")
            .arg(project.build_file(library))
            .args(["-o", "out/main.exe"])
            .run()
            .succeeds();
        project.output("main.exe")
    };
    let new = || Project::new("signatures");
    for project in [|| Project::new("signatures").debug(), new] {
        let program = link(project().cpu("x86-64-v3"), "gcc", "libsignatures.so");
        on("Haswell", &program).prints("268 68");
        on("Nehalem", &program).prints("0 68");
    }
    for (target, cpu, old, good) in [
        (AARCH64, "neoverse-n2", "cortex-a72", "neoverse-n2"),
        ("powerpc64le-unknown-linux-gnu", "pwr8", "", "power8"),
    ] {
        let arch = target.split('-').next().unwrap();
        let program = link(
            new().target(target).cpu(cpu),
            &format!("{arch}-linux-gnu-gcc"),
            "libsignatures.so",
        );
        qemu(arch, good, &program).run().prints("268 68");
        if !old.is_empty() {
            qemu(arch, old, &program).run().prints("0 68");
        }
    }
    // These let the compiler copy and count with instructions of their own.
    for project in [|| Project::new("signatures").debug(), new] {
        let project = project().target(AARCH64).flags("-Ctarget-feature=+sve2,+mops,+cssc");
        let program = link(project, "aarch64-linux-gnu-gcc", "libsignatures.so");
        qemu("aarch64", "cortex-a72", program).run().prints("0 68");
    }
    let program =
        link(new().target(MINGW).cpu("x86-64-v2"), "x86_64-w64-mingw32-gcc", "signatures.dll");
    wine(&program).run().prints("268 68");
    wine(&program).env("CPUGUARD_SIMULATE", "x86-64").run().prints("0 68");
}

#[test]
fn a_system_export_on_32_bit_windows_pops_its_arguments() {
    let source = r#"#[cpuguard::export(or_return = -1)] #[unsafe(no_mangle)]
        pub extern "system" fn add(a: i32, b: i32) -> i32 { a + b }"#;
    let project = Project::new("stdcall").library("'rlib'", source).target("i686-pc-windows-gnu");
    let library = project.cpu("x86-64-v3").build_file("libstdcall.rlib");
    let listing = llvm("objdump").args(["--disassemble-symbols=_add@8"]).arg(library).run();
    let returns = Vec::from_iter(listing.stdout.lines().filter(|line| line.contains("\tret")));
    assert!(!returns.is_empty() && returns.iter().all(|line| line.contains("$0x8")), "{listing:?}");
}
