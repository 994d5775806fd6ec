//! Every pair of guards in one library, in both orders, with each linker and on both architectures.

use std::fs;
use std::path::Path;

use cpuguard_lab::tools::{AARCH64, host, lab, llvm, qemu};
use cpuguard_lab::{Project, Run};

use crate::libraries::with_initialiser;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Program,
    Export,
    Python,
    Node,
}
use Kind::*;

const KINDS: [Kind; 4] = [Program, Export, Python, Node];

/// It stands in for Python and Node, which the lab has only for x86-64. It loads the library twice,
/// and prints what each entry point does: `ran`, or the `help` of the guard that refused.
const HOST: &str = r#"
    #include <dlfcn.h>
    #include <stdio.h>
    #include <string.h>
    static char text[4096];
    void *PyExc_ImportError = text;
    void PyErr_SetString(void *class, const char *message) { strcpy(text, message); }
    int napi_throw_error(void *node, const char *code, const char *message) { strcpy(text, message); return 0; }
    int main(int count, char **words) {
        setbuf(stdout, NULL);
        for (int round = 0; round < 2; round++) {
            void *library = dlopen(words[1], RTLD_NOW);
            if (!library) return puts(dlerror());
            for (int at = 2; at < count; at++) {
                char name[64];
                *text = 0;
                int ran = ((long (*)(void *, void *)) dlsym(library, words[at]))(NULL, NULL) != 0;
                sprintf(name, "%s_why", words[at]);
                size_t (*why)(char *, size_t) = dlsym(library, name);
                if (why) why(text, sizeof text);
                char *help = strstr(text, "guard ");
                printf("%.7s,", ran && !*text ? "ran" : !ran && help ? help : "muddled");
            }
        }
    }"#;

struct Architecture {
    name: &'static str,
    target: &'static str,
    tools: &'static str,
    cpu: &'static str,
    c_flag: &'static str,
    /// What the first guard requires on top of the build.
    extra: &'static str,
    /// The models that have everything, that lack the extra, and that lack what the build needs.
    models: [&'static str; 3],
}

/// The body of an entry point, which faults on a CPU without the build's features.
const BODY: &str = "{ static COUNT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
    (std::hint::black_box(1.5) * COUNT.fetch_add(1, std::sync::atomic::Ordering::SeqCst) as f64) as usize }";

fn source(arch: &Architecture, pair: [Kind; 2]) -> String {
    let mut source = String::new();
    for (at, kind) in pair.into_iter().enumerate() {
        let require = if at == 0 { arch.extra } else { "" };
        let options = format!("require({} = {require:?}), help = \"guard {at}\"", arch.name);
        let function =
            format!("#[unsafe(no_mangle)] extern \"C\" fn {}() -> usize {BODY}", entry(kind, at));
        source += &match kind {
            Program => format!("cpuguard::guard!({options});"),
            Export => format!(
                "#[cpuguard::export(or_return = 0, message = export{at}_why, {options})] {function}"
            ),
            Python => format!("#[cpuguard::python({options})] mod module{at} {{ {function} }}"),
            Node if at == 1 && pair[0] == Node => format!("cpuguard::node!({options});"),
            Node => format!("cpuguard::node!({options}); {function}"),
        };
    }
    source
}

fn entry(kind: Kind, at: usize) -> String {
    match kind {
        Program => String::new(),
        Export => format!("export{at}"),
        Python => format!("PyInit_module{at}"),
        Node => "napi_register_module_v1".to_owned(),
    }
}

fn check(arch: &Architecture, host: &Path, library: &Path, pair: [Kind; 2]) {
    let entries = || pair.into_iter().enumerate().filter(|(_, kind)| *kind != Program);
    // The first `refused` guards refuse on each model.
    for (refused, model) in arch.models.into_iter().enumerate() {
        let mut command = qemu(arch.name, model, host);
        let outcome = command.arg(library).args(entries().map(|(at, kind)| entry(kind, at))).run();
        let warnings = pair[..refused].iter().filter(|kind| **kind == Program).count();
        assert_eq!(
            outcome.stderr.matches("may crash on this CPU").count(),
            warnings,
            "{outcome:?}"
        );
        if refused == 2 && pair == [Program; 2] {
            // Nothing but a warning is promised, which shows that the constructor really faults.
            outcome.faults();
            continue;
        }
        let result = |(at, _)| match (pair == [Node; 2], refused) {
            // Both guard the one entry point, so either may speak if both refuse.
            (true, 2) if outcome.stdout.starts_with("guard 1") => "guard 1,".to_owned(),
            (true, 1..) => "guard 0,".to_owned(),
            _ if at < refused => format!("guard {at},"),
            _ => "ran,".to_owned(),
        };
        let constructor = if refused < 2 { "initialiser\n" } else { "" };
        let expected = constructor.to_owned() + &String::from_iter(entries().map(result)).repeat(2);
        assert_eq!(outcome.succeeds().stdout, expected, "{outcome:?}");
    }
}

fn every_pair(arch: Architecture) {
    let pairs = Vec::from_iter(KINDS.into_iter().flat_map(|a| KINDS.map(|b| [a, b])));
    let name = |[first, second]: [Kind; 2]| format!("{first:?}_{second:?}").to_lowercase();
    let lld = format!("-B{}/gcc-ld -fuse-ld=lld", lab("llvm").display());
    for (flags, mark) in [(lld.as_str(), "LLD"), ("-fuse-ld=bfd", ""), ("-fuse-ld=gold", "gold")] {
        let mut project =
            Project::new(&format!("pairs-{}", arch.name)).target(arch.target).cpu(arch.cpu);
        let mut manifest = String::new();
        for &pair in &pairs {
            manifest += &format!("[[example]]\nname = '{}'\ncrate-type = ['cdylib']\n", name(pair));
            project = project.file(&format!("examples/{}.rs", name(pair)), &source(&arch, pair));
        }
        let project = project.manifest(&manifest).file("host.c", HOST);
        let project = with_initialiser(project, &format!("{}g++", arch.tools), arch.c_flag, flags);
        let mut compiler = project.command(format!("{}gcc", arch.tools));
        compiler.args(["host.c", "-rdynamic", "-o", "host"]).run().succeeds();
        project.in_lane(|project, lane| {
            let words = ["build", "--release", "--examples", "--target", arch.target];
            project.bare_cargo().args(words).run().succeeds();
            for &pair in &pairs {
                let file = format!("lib{}.so", name(pair));
                let built = lane.join(arch.target).join("release/examples").join(&file);
                fs::copy(built, project.folder.join(file)).unwrap();
            }
        });
        for &pair in &pairs {
            let library = project.folder.join(format!("lib{}.so", name(pair)));
            let notes = llvm("readobj").args(["-S", "-p", ".comment"]).arg(&library).run().stdout;
            assert_eq!(
                ["LLD", "gold"].map(|it| notes.contains(it)),
                ["LLD", "gold"].map(|it| it == mark)
            );
            check(&arch, &project.folder.join("host"), &library, pair);
        }
    }
}

#[test]
fn on_x86_64() {
    every_pair(Architecture {
        name: "x86_64",
        target: host(),
        tools: "",
        cpu: "x86-64-v3",
        c_flag: "-mavx2",
        extra: "adx",
        models: ["Broadwell", "Haswell", "Westmere"],
    });
}

#[test]
fn on_aarch64() {
    every_pair(Architecture {
        name: "aarch64",
        target: AARCH64,
        tools: "aarch64-linux-gnu-",
        cpu: "neoverse-n1",
        c_flag: "-mcpu=neoverse-n1",
        extra: "sve",
        models: ["neoverse-v1", "neoverse-n1", "cortex-a72"],
    });
}
