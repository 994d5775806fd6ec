//! Python and Node modules: several in one file, in hardened hosts, and behind other loaders.

use std::fs;
use std::path::PathBuf;

use cpuguard_lab::tools::{MINGW, lab, qemu, wine};
use cpuguard_lab::{Project, Run, V3};

use crate::libraries::{python, with_initialiser};

/// A folder in which the project's one library can be imported by each of these names.
fn importable(project: &Project, names: &[&str]) -> PathBuf {
    let library =
        project.clone().env("PYO3_BUILD_EXTENSION_MODULE", "1").build_file("libvectors.so");
    for name in names {
        std::os::unix::fs::symlink(&library, project.output(format!("{name}.abi3.so"))).unwrap();
    }
    project.output("")
}

const THREE_MODULES: &str = r#"use pyo3::prelude::*;
    #[cpuguard::export(or_return = 0)] #[unsafe(no_mangle)] extern "C" fn first() -> i32 { 1 }
    #[cpuguard::python(require(x86_64 = "adx"), help = "wants adx")] #[pymodule] #[pyo3(name = "fast")] mod renamed {}
    #[cpuguard::python(help = "wants the build")] #[pymodule]
    fn plain(module: &Bound<'_, PyModule>) -> PyResult<()> { module.add("half", std::hint::black_box(0.5) * 2.0) }
    #[pymodule(gil_used = false)] mod unguarded {}"#;

/// Imports each module twice, and prints `ok` or the refusal's help.
const IMPORT_EACH: &str = "
for name in ['fast', 'plain', 'unguarded'] * 2:
    try: print(__import__(name).__name__ == name and 'ok', end=',', flush=True)
    except ImportError as error: print(*[it for it in str(error).splitlines() if 'wants' in it] or ['refused'], end=',', flush=True)";

fn three_modules() -> Project {
    Project::copy_of("examples/python").file("src/lib.rs", THREE_MODULES)
}

#[test]
fn each_module_of_a_file_answers_to_its_own_guard() {
    let project = with_initialiser(three_modules().cpu("x86-64-v3"), "g++", "-mavx2", "");
    let folder = importable(&project, &["fast", "plain", "unguarded"]);
    let twice = |results: &str| format!("initialiser\n{}", results.repeat(2));
    python("Broadwell", &folder, IMPORT_EACH).prints(&twice("ok,ok,ok,"));
    python("Haswell", &folder, IMPORT_EACH).prints(&twice("wants adx,ok,ok,"));
    for model in ["SandyBridge", "Westmere"] {
        let outcome = python(model, &folder, IMPORT_EACH);
        outcome.succeeds().says("wants adx,wants the build,").omits("ok").omits("initialiser");
    }
}

#[test]
fn a_submodules_guard_refuses_the_modules_that_hold_it() {
    let source = r#"use pyo3::prelude::*;
        #[cpuguard::python(require(x86_64 = "adx"), help = "wants wrapped")] #[pymodule]
        fn wrapped(_: &Bound<'_, PyModule>) -> PyResult<()> { Ok(()) }
        #[cpuguard::python(require(x86_64 = "adx"), help = "wants inner")] #[pymodule(submodule)] mod inner {}
        #[pymodule] fn unguarded(module: &Bound<'_, PyModule>) -> PyResult<()> { module.add_wrapped(pyo3::wrap_pymodule!(wrapped)) }
        #[cpuguard::python] #[pymodule] mod fast { #[pyo3::pymodule] mod middle { #[pymodule_export] use crate::inner; } }
        #[cpuguard::python] #[pymodule] mod plain {}"#;
    let project = Project::copy_of("examples/python").file("src/lib.rs", source);
    let folder = importable(&project, &["fast", "plain", "unguarded"]);
    python("Broadwell", &folder, IMPORT_EACH).prints(&"ok,".repeat(6));
    python("Haswell", &folder, IMPORT_EACH).prints(&"wants inner,ok,wants wrapped,".repeat(2));
    // Python's importer keeps working after someone else has loaded and closed the library.
    let closed = format!(
        "import _ctypes as c; c.dlclose(c.dlopen({:?})); import zlib, _csv; print('ok')",
        folder.join("fast.abi3.so")
    );
    python("Haswell", &folder, &closed).prints("ok");
}

/// Loaded into the host, it forbids more at each level: 1 is `PR_SET_MDWE`, 2 is making any single
/// page writable, and 3 is that and `memfd_create`.
const HARDEN: &str = r#"
    #include <errno.h>
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <stdlib.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
    #define IF(test, value, yes, no) BPF_JUMP(BPF_JMP | test | BPF_K, value, yes, no)
    __attribute__((constructor)) static void harden(void) {
        int level = atoi(getenv("LEVEL"));
        struct sock_filter filter[] = {
            LOAD(0), IF(BPF_JEQ, level == 3 ? SYS_memfd_create : -1, 5, 0), IF(BPF_JEQ, SYS_mprotect, 0, 5),
            LOAD(24), IF(BPF_JEQ, 4096, 0, 3), LOAD(32), IF(BPF_JSET, 2, 0, 1),
            BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        };
        struct sock_fprog program = { sizeof filter / sizeof *filter, filter };
        if (level == 1 ? prctl(65, 1, 0, 0, 0)
            : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) abort();
    }
    void *napi_register_module_v1(void *node, void *exports) { return exports; }"#;

/// gold puts the symbols among the code. QEMU passes on no such policy, so the CPU is simulated.
fn for_a_hardened_host(project: Project) -> Project {
    let project = project.cpu("x86-64-v2").file("harden.c", HARDEN);
    project
        .command("gcc")
        .args(["-shared", "-fPIC", "harden.c", "-o", "harden.node"])
        .run()
        .succeeds();
    with_initialiser(project, "g++", "-msse4.2", "-fuse-ld=gold")
}

#[test]
fn python_in_a_hardened_host() {
    let project = for_a_hardened_host(three_modules());
    let folder = importable(&project, &["fast", "plain", "unguarded"]);
    let script = format!(
        "import ctypes, os; os.dup2(1, 2); ctypes.CDLL('./harden.node'){IMPORT_EACH}\nimport zlib"
    );
    let at = |level: &str, cpu| {
        let mut command = project.command(lab("tools/bin/python3"));
        command.args(["-S", "-c", &script]).env("PYTHONPATH", &folder).env("LEVEL", level);
        command.env("CPUGUARD_SIMULATE", cpu).run().succeeds().stdout.clone()
    };
    let refusals = |output: &str| {
        let results = Vec::from_iter(output.split_terminator(','));
        assert!(results[..2] == ["wants adx", "wants the build"] && results[2] != "ok", "{output}");
        assert_eq!(results[..3], results[3..]);
    };
    for level in ["1", "2"] {
        refusals(&at(level, "x86-64"));
        assert_eq!(
            at(level, "x86-64-v2"),
            format!("initialiser\n{}", "wants adx,ok,ok,".repeat(2))
        );
    }
    // Nothing can be written. The refusal comes before the constructor, and every import still fails.
    let output = at("3", "x86-64");
    let (warning, results) = output.split_once("initialiser\n").unwrap();
    assert!(warning.contains("may crash on this CPU"), "{output}");
    refusals(results);
    assert!(at("3", "x86-64-v2").ends_with(&"wants adx,ok,ok,".repeat(2)));
}

#[test]
fn node_in_a_hardened_host() {
    let project = for_a_hardened_host(Project::copy_of("examples/node"));
    fs::rename(project.build_file("libvectors.so"), project.folder.join("an add-on.node")).unwrap();
    let script = "require('./harden.node');
        for (const _ of 'ab') try { require('./an add-on.node') } catch (error) { console.log(error.code, /missing:/.test(error)) }";
    let twice = "ERR_UNSUPPORTED_CPU true\n".repeat(2);
    let at = |level| {
        let mut node = project.command(lab("tools/bin/node"));
        node.args(["--jitless", "-e", script]);
        node.env("LEVEL", level).env("CPUGUARD_SIMULATE", "x86-64").run()
    };
    at("1").prints(twice.trim_end());
    at("2").prints(twice.trim_end());
    assert_eq!(
        at("3").succeeds().says("may crash on this CPU").stdout,
        format!("initialiser\n{twice}")
    );
}

#[test]
fn pypy_raises_import_error() {
    let source = r#"#[cpuguard::python] #[unsafe(no_mangle)] extern "C" fn PyInit_fast() { print!("entered\n"); std::process::exit(0) }"#;
    let project = Project::new("pypy").library("'cdylib'", source).cpu("x86-64-v2");
    let library = project.build_file("libpypy.so");
    let script = format!(
        "import importlib.machinery as m, shutil; shutil.copy({library:?}, 'fast' + m.EXTENSION_SUFFIXES[0]); import fast"
    );
    let mut pypy = project.command("pypy3");
    pypy.args(["-c", &script]).run().prints("entered");
    pypy.env("CPUGUARD_SIMULATE", "x86-64")
        .run()
        .exits(1)
        .says("ImportError: pypy 1.4.0 cannot run");
}

#[test]
fn the_refusal_is_seen_through_the_loader_that_napi_rs_generates() {
    let package =
        r#"{ "name": "vectors", "version": "1.0.0", "napi": { "binaryName": "vectors" } }"#;
    let project = Project::copy_of("examples/node").cpu("x86-64-v3").file("package.json", package);
    project.in_lane(|project, _| {
        let mut napi = project.command(lab("tools/bin/node"));
        napi.arg(lab("node/node_modules/.bin/napi")).args(["build", "--platform", "--release"]);
        napi.run().succeeds().status
    });
    let node = |model, script: &str| {
        let mut node = qemu("x86_64", model, lab("tools/bin/node"));
        node.args(["-e", script]).current_dir(&project.folder).run()
    };
    let refusal = format!("vectors 1.0.0 cannot run on this CPU.\n  missing:   {V3}\n");
    let direct = "require('./vectors.linux-x64-gnu.node')";
    node("Haswell", "console.log(require('./index.js').sum([1, 2]))").prints("3");
    for script in [
        "require('./index.js')",
        "try { require('./index.js') } catch (error) { console.log(error.message) }",
        &format!("try {{ {direct} }} catch {{ throw new Error('reinstall') }}"),
    ] {
        let outcome = node("Nehalem", script);
        assert!(outcome.stderr.starts_with(&refusal), "{outcome:?}");
    }
    // A program that falls back by itself hears nothing, and an uncaught refusal is shown once.
    node("Nehalem", &format!("try {{ {direct} }} catch {{ console.log('compat') }}"))
        .prints("compat");
    assert_eq!(node("Nehalem", direct).exits(1).stderr.matches(&refusal).count(), 1);
}

/// It stands in for Python and Node on Windows.
const WINDOWS_HOST: &str = r#"
    #include <stdio.h>
    #include <string.h>
    #include <windows.h>
    __declspec(dllexport) void *PyExc_ImportError = "";
    __declspec(dllexport) void PyErr_SetString(void *class, const char *text) { printf("%.5s,", strstr(text, "wants") + 6); }
    __declspec(dllexport) int napi_throw_error(void *node, const char *code, const char *text) { return !printf("thrown,"); }
    int main(int count, char **words) {
        HMODULE library = LoadLibraryA(words[1]);
        for (int at = 2; at < count; at++) if (GetProcAddress(library, words[at])(0, 0)) printf("ran,");
    }"#;

#[test]
fn modules_under_wine() {
    let source = r#"cpuguard::node!();
        #[unsafe(no_mangle)] extern "C" fn napi_register_module_v1() -> usize { 1 }
        #[cpuguard::python(require(x86_64 = "tbm+apxf"), help = "wants extra")] #[unsafe(no_mangle)] extern "C" fn PyInit_a() -> usize { 1 }
        #[cpuguard::python(help = "wants build")] #[unsafe(no_mangle)] extern "C" fn PyInit_b() -> usize { 1 }"#;
    let project = Project::new("wined").library("'cdylib'", source).target(MINGW).cpu("x86-64-v2");
    let project = with_initialiser(
        project.file("host.c", WINDOWS_HOST),
        "x86_64-w64-mingw32-g++",
        "-msse4.2",
        "-lmsvcrt",
    );
    project.command("x86_64-w64-mingw32-gcc").args(["host.c", "-o", "host.exe"]).run().succeeds();
    let mut host = wine(project.folder.join("host.exe"));
    host.arg(project.build_file("wined.dll")).args([
        "PyInit_a",
        "PyInit_b",
        "napi_register_module_v1",
    ]);
    host.run().prints("initialiser\nextra,ran,ran,");
    host.env("CPUGUARD_SIMULATE", "x86-64").run().prints("extra,build,thrown,");
}
