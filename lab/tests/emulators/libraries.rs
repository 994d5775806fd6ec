//! Guarded libraries in C, Python and Node processes.

use std::fs;
use std::path::Path;

use cpuguard_lab::tools::{AARCH64, MINGW, lab, on, qemu, wine};
use cpuguard_lab::{Outcome, Project, Run, V3};

use crate::{INITIALISER, recorded};

/// Gives a library a C++ initialiser and a destructor, which both fault on a CPU without `flag`.
pub fn with_initialiser(project: Project, compiler: &str, flag: &str, link_flags: &str) -> Project {
    let destructor = "__attribute__((destructor)) static void late() { needs_the_cpu(); }";
    let project = project.file("early.cpp", &format!("{INITIALISER}\n{destructor}"));
    project.command(compiler).args(["-c", "-O", "-fPIC", flag, "early.cpp"]).run().succeeds();
    let (object, script) =
        (project.folder.join("early.o"), fs::read_to_string(project.folder.join("build.rs")));
    let arguments = object.to_str().into_iter().chain(link_flags.split_terminator(' '));
    let lines = String::from_iter(
        arguments.map(|argument| format!("println!(\"cargo::rustc-link-arg={argument}\");")),
    );
    project.file(
        "build.rs",
        &script
            .unwrap_or("fn main() {}".into())
            .replace("fn main() {", &format!("fn main() {{ {lines}")),
    )
}

/// With and without an initialiser, by lld and by GNU ld. The flag says whether it has one.
fn each_linking(example: &str, mut test: impl FnMut(&Project, bool)) {
    for linker in ["", "-fuse-ld=bfd"] {
        let fresh = || Project::copy_of(example).cpu("x86-64-v3");
        let plain = fresh();
        let script =
            fs::read_to_string(plain.folder.join("build.rs")).unwrap_or("fn main() {}".into());
        let line = if linker.is_empty() {
            String::new()
        } else {
            format!("println!(\"cargo::rustc-link-arg={linker}\");")
        };
        test(
            &plain
                .file("build.rs", &script.replace("fn main() {", &format!("fn main() {{ {line}"))),
            false,
        );
        test(&with_initialiser(fresh(), "g++", "-mavx2", linker), true);
    }
}

pub fn python(model: &str, path: &Path, script: &str) -> Outcome {
    qemu("x86_64", model, lab("tools/bin/python3"))
        .args(["-S", "-c", script])
        .env("PYTHONPATH", path)
        .run()
}

const IMPORT_FROM_THREADS: &str = "
import importlib, threading
results = []
def load():
    try: results.append(importlib.import_module('_fast').total([1, 2]))
    except ImportError as error: results.append(str(error))
threads = [threading.Thread(target=load) for _ in range(4)]
for thread in threads: thread.start()
for thread in threads: thread.join()
load()
assert len(results) == 5 and len(set(results)) == 1, results
print(results[0])";

#[test]
fn python_raises_import_error() {
    let build = |project: &Project| {
        let library =
            project.clone().env("PYO3_BUILD_EXTENSION_MODULE", "1").build_file("libvectors.so");
        fs::rename(&library, library.with_file_name("_fast.abi3.so")).unwrap();
        project.output("")
    };
    each_linking("examples/python", |project, has_initialiser| {
        let folder = build(project);
        python("Haswell", &folder, IMPORT_FROM_THREADS).prints(if has_initialiser {
            "initialiser\n3.0"
        } else {
            "3.0"
        });
        python("Nehalem", &folder, IMPORT_FROM_THREADS)
            .succeeds()
            .says(&format!("vectors 1.0.0 cannot run on this CPU.\n  missing:   {V3}\n"))
            .omits("initialiser");
        assert_eq!(recorded(&folder.join("_fast.abi3.so"), "cpu"), ["x86-64-v3"]);
    });

    let source = r#"use pyo3::prelude::*;
        #[pyclass(module = "_fast")] struct Point;
        #[pymethods] impl Point { #[new] fn new() -> Self { Point } fn __getnewargs__<'py>(&self, py: Python<'py>) -> Bound<'py, pyo3::types::PyTuple> { pyo3::types::PyTuple::empty(py) } }
        GUARD #[pymodule] fn _fast(module: &Bound<'_, PyModule>) -> PyResult<()> { module.add("half", std::hint::black_box(0.5))?; module.add_class::<Point>() }"#;
    let describe = "import _fast as m, pickle; print(m.__name__, m.__file__, dir(m), type(pickle.loads(pickle.dumps(m.Point()))))";
    let function = |guard| {
        build(
            &Project::copy_of("examples/python")
                .cpu("x86-64-v3")
                .file("src/lib.rs", &source.replace("GUARD", guard)),
        )
    };
    let folder = function("");
    let unguarded = python("Haswell", &folder, describe);
    python("Nehalem", &folder, describe).faults();
    let folder = function(r#"#[cpuguard::python(require(x86_64 = "adx"), help = "Try pip.")]"#);
    python("Broadwell", &folder, describe).prints(unguarded.succeeds().stdout.trim_end());
    python("Haswell", &folder, describe)
        .exits(1)
        .says("ImportError: vectors 1.0.0 cannot")
        .says("missing:   adx\n")
        .says("Try pip.");
}

#[test]
fn the_wheel_falls_back_to_its_baseline_build() {
    let project = Project::copy_of("examples/python");
    let path = format!("{}:{}", std::env::var("PATH").unwrap(), lab("tools/bin").display());
    project.in_lane(|project, _| {
        project.command("bash").arg("build-wheel").env("PATH", path).run().succeeds().status
    });
    let wheel = fs::read_dir(project.folder.join("dist")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(recorded(&wheel, "built-for").len(), 2);
    project
        .command(lab("tools/bin/python3"))
        .args(["-m", "zipfile", "-e"])
        .arg(&wheel)
        .arg("site")
        .run()
        .succeeds();
    let script = "import vectors; print(vectors.total.__self__.__name__, vectors.total([1, 2]))";
    python("Haswell", &project.folder.join("site"), script).prints("vectors._fast 3.0");
    python("Nehalem", &project.folder.join("site"), script).prints("vectors._baseline 3.0");
}

#[test]
fn node_throws() {
    let script = "
        const attempt = `(() => { try { return require(process.env.ADDON).sum([1, 2]) }
            catch (error) { return error instanceof Error && error.code + ' ' + error.message } })()`;
        const first = eval(attempt);
        require('assert').equal(eval(attempt), first);
        new (require('worker_threads').Worker)(`require('worker_threads').parentPort.postMessage(${attempt})`, { eval: true })
            .on('message', third => console.log(third === first && first));";
    each_linking("examples/node", |project, has_initialiser| {
        let addon = project.output("vectors.node");
        fs::rename(project.build_file("libvectors.so"), &addon).unwrap();
        let node = |model| {
            qemu("x86_64", model, lab("tools/bin/node"))
                .args(["-e", script])
                .env("ADDON", &addon)
                .run()
        };
        node("Haswell").prints(if has_initialiser { "initialiser\n3" } else { "3" });
        node("Nehalem")
            .succeeds()
            .says("ERR_UNSUPPORTED_CPU vectors 1.0.0 cannot run")
            .says("npm install")
            .omits("initialiser");
    });
}

#[test]
fn the_c_example_carries_on() {
    let link = |project: &Project, compiler: &str, library: &str| {
        let library = project.build_file(library);
        project
            .command(compiler)
            .arg("main.c")
            .arg(library)
            .args(["-o", "out/main.exe"])
            .run()
            .succeeds();
        project.output("main.exe")
    };
    each_linking("examples/c-library", |project, _| {
        for library in ["libvectors.so", "libvectors.a"] {
            let program = link(project, "gcc", library);
            on("Haswell", &program).succeeds().says("sum: 6");
            on("Nehalem", &program).succeeds().says(V3).omits("initialiser");
        }
    });

    let project = Project::copy_of("examples/c-library").target(AARCH64).cpu("neoverse-n1");
    let program = link(
        &with_initialiser(project, "aarch64-linux-gnu-g++", "-mcpu=neoverse-n1", ""),
        "aarch64-linux-gnu-gcc",
        "libvectors.so",
    );
    qemu("aarch64", "neoverse-n1", &program).run().prints("initialiser\nsum: 6");
    qemu("aarch64", "cortex-a72", &program)
        .run()
        .succeeds()
        .says("missing:   dotprod")
        .omits("initialiser");

    let project = Project::copy_of("examples/c-library").target(MINGW).cpu("x86-64-v2");
    let program = link(
        &with_initialiser(project, "x86_64-w64-mingw32-g++", "-msse4.2", "-lmsvcrt"),
        "x86_64-w64-mingw32-gcc",
        "vectors.dll",
    );
    wine(&program).run().prints("initialiser\nsum: 6");
    wine(&program)
        .env("CPUGUARD_SIMULATE", "x86-64")
        .run()
        .succeeds()
        .says("missing:   popcnt")
        .omits("initialiser");
}

#[test]
fn libraries_with_different_needs_share_a_process() {
    let source = r#"
        #[cpuguard::export(or_return = 0)] #[unsafe(no_mangle)] extern "C" fn plain() -> i32 { 1 }
        #[cpuguard::export(or_return = 0, require(x86_64 = "adx"))] #[unsafe(no_mangle)] extern "C" fn adx() -> i32 { 1 }"#;
    let build = |name: &str, cpu| {
        Project::new(name).library("'cdylib'", source).cpu(cpu).build_file(&format!("lib{name}.so"))
    };
    let (low, high) = (build("low", "x86-64-v2"), build("high", "x86-64-v3"));
    let script = format!(
        "import ctypes; print(*[getattr(ctypes.CDLL(p, ctypes.RTLD_GLOBAL), f)() for p in ({high:?}, {low:?}) for f in ('plain', 'adx')])"
    );
    for (model, admitted) in
        [("Nehalem", "0 0 1 0"), ("Haswell", "1 0 1 0"), ("Broadwell", "1 1 1 1")]
    {
        python(model, Path::new(""), &script).prints(admitted);
    }
}

#[test]
fn a_modules_own_requirement_leaves_the_rest_of_its_library_working() {
    let source = r#"cpuguard::node!(require(x86_64 = "xop"));
        #[unsafe(no_mangle)] extern "C" fn napi_register_module_v1() {}
        static mut VALUE: i32 = 0;
        #[used] #[unsafe(link_section = ".init_array")] static SET: extern "C" fn() = { extern "C" fn set() { unsafe { VALUE = 42 } } set };
        #[cpuguard::export(or_return = -1, message = why)] #[unsafe(no_mangle)] extern "C" fn value() -> i32 { unsafe { VALUE } }"#;
    let library = Project::new("partly")
        .library("'cdylib'", source)
        .cpu("x86-64-v3")
        .build_file("libpartly.so");
    let script = format!(
        "import ctypes; l = ctypes.CDLL({library:?}); print(l.value(), l.why(None, 0) > 0, l.value())"
    );
    python("Haswell", Path::new(""), &script).prints("42 False 42");
    python("Nehalem", Path::new(""), &script).prints("-1 True -1");
}

#[test]
fn a_programs_guard_in_a_library_only_warns() {
    for linker in ["lld", "bfd"] {
        let project = Project::new("misplaced")
            .library("'cdylib'", "cpuguard::guard!(); #[cpuguard::main] pub fn main() {}");
        let library = project
            .flags(&format!("-Ctarget-cpu=x86-64-v3 -Clink-arg=-fuse-ld={linker}"))
            .build_file("libmisplaced.so");
        let script = format!("import ctypes; ctypes.CDLL({library:?}); print('alive')");
        python("Nehalem", Path::new(""), &script)
            .succeeds()
            .says("warning: misplaced 1.4.0 may crash")
            .says("alive");
    }
}
