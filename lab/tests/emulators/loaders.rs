//! Guarded libraries under each loader, in hosts that change their environment, and inside
//! libraries that others have linked.

use std::path::Path;
use std::process::Command;

use cpuguard_lab::tools::{MINGW, llvm, on, qemu, wine};
use cpuguard_lab::{Project, Run, V3};

use crate::libraries::with_initialiser;

const EXPORT: &str =
    r#"#[cpuguard::export(or_return = -1)] #[unsafe(no_mangle)] extern "C" fn ours() -> i32 { 1 }"#;
const NO_STD: &str =
    "#![no_std] #[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }";

#[track_caller]
fn compile(project: &Project, words: &str) {
    let (compiler, rest) = words.split_once(' ').unwrap();
    project.command(compiler).args(rest.split_whitespace()).run().succeeds();
}

/// The host does `before`, and the constructor of a library that the guarded one needs does `during`.
const CHANGES: &str = r#"
    #include <dlfcn.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    static void change(const char *how) {
        char name[32];
        for (int n = 0; n < 300 && !strcmp(how, "set"); n++) {
            sprintf(name, "V%d_%d", n, rand() % 9);
            setenv(name, "1", 1);
            memset(malloc(n * 8 + 24), 0x41, n * 8 + 24);
        }
        if (!strcmp(how, "unset")) unsetenv("FIRST"), unsetenv("CPUGUARD_SIMULATE");
        if (!strcmp(how, "clear")) clearenv();
        if (!strcmp(how, "put")) putenv("LITERAL=1");
        if (!strcmp(how, "simulate")) setenv("CPUGUARD_SIMULATE", "x86-64", 1);
    }
    #ifdef DEPENDENCY
    extern const char *during;
    __attribute__((constructor)) static void start(void) { change(during); }
    #else
    const char *during;
    static void *churn(void *unused) {
        for (char name[32];; clearenv())
            for (int n = 0; n < 60; n++) {
                sprintf(name, "V%d", n);
                setenv(name, "1", 1);
                free(memset(malloc(n * 8 + 16), 0x41, n * 8 + 16));
            }
    }
    int main(int count, char **words) {
        pthread_t thread;
        int is_race = !strcmp(words[2], "race"), result = 0;
        during = words[3];
        change(words[2]);
        if (is_race) pthread_create(&thread, NULL, churn, NULL);
        for (int round = 0; round < (is_race ? 4000 : 1); round++) {
            void *library = dlopen(words[1], RTLD_NOW);
            if (!library) return puts(dlerror());
            result = ((int (*)(void)) dlsym(library, "ours"))();
            dlclose(library);
        }
        printf("%d", result);
    }
    #endif"#;

#[test]
fn a_library_loads_whatever_its_host_does_to_the_environment() {
    let source = format!(
        "{NO_STD} {EXPORT} cpuguard::guard!(require(x86_64 = \"sse2\")); cpuguard::node!(); #[cpuguard::python] mod module {{}}
        #[unsafe(no_mangle)] extern \"C\" fn napi_register_module_v1() {{}}
        #[unsafe(no_mangle)] extern \"C\" fn rust_eh_personality() {{}}"
    );
    for (libc, compiler) in [("gnu", "gcc"), ("musl", "musl-gcc")] {
        let project = Project::new("changing").library("'cdylib'", &source).file("host.c", CHANGES);
        compile(&project, &format!("{compiler} host.c -DDEPENDENCY -shared -fPIC -o needed.so"));
        compile(&project, &format!("{compiler} host.c -rdynamic -pthread -o host"));
        let needed = format!("-Wl,--no-as-needed {}/needed.so -lc", project.folder.display());
        let project = with_initialiser(project, "g++", "-fno-stack-protector", &needed)
            .target(&format!("x86_64-unknown-linux-{libc}"))
            .flags(&format!("-Ctarget-cpu=x86-64-v2 -Ctarget-feature=-crt-static -Cpanic=abort -Clinker={compiler}"));
        let library = project.build_file("libchanging.so");
        let host = |before: &str, during: &str| {
            let mut command = Command::new(project.folder.join("host"));
            command
                .arg(&library)
                .args([before, during])
                .env("FIRST", "1")
                .env("MALLOC_PERTURB_", "65");
            command
        };
        let changes = ["nothing", "set", "unset", "clear", "put"];
        for (before, during) in changes.into_iter().flat_map(|a| changes.map(|b| (a, b))) {
            host(before, during).run().prints("initialiser\n1");
        }
        assert!(host("race", "nothing").run().succeeds().stdout.ends_with("initialiser\n1"));

        // The variables count as they stand when the guard is reached.
        for (before, during) in [("simulate", "set"), ("set", "simulate"), ("clear", "simulate")] {
            assert_eq!(host(before, during).run().succeeds().stdout, "-1");
        }
        for removal in ["unset", "clear"] {
            host("set", removal).env("CPUGUARD_SIMULATE", "x86-64").run().prints("initialiser\n1");
        }
    }
}

/// Android's own C library cannot run here. This stands in for it, and for a loader from before
/// Android 8, which leaves junk in the argument registers.
const OLD_ANDROID: &str = r#"
    #include <stdio.h>
    #include <string.h>
    static const char *chip;
    int __system_property_get(const char *name, char *value) { return strlen(strcpy(value, strcmp(name, "ro.arch") ? "" : chip)); }
    int __android_log_print(int priority, const char *tag, const char *format, ...) { return 0; }
    void rust_eh_personality(void) {}
    extern void (*__start_hooks[])(long, long, long), (*__stop_hooks[])(long, long, long);
    int ours(void);
    int main(int count, char **words) {
        chip = words[1];
        for (int at = 0; __start_hooks + at < __stop_hooks; at++) __start_hooks[at](0x11, 0x22, 0x33);
        printf("%d", ours());
    }"#;

#[test]
fn on_a_stand_in_for_old_android() {
    let project = Project::new("android").library("'staticlib'", &format!("{NO_STD} {EXPORT}"));
    let project = project.target("aarch64-linux-android").file("main.c", OLD_ANDROID);
    let archive =
        project.clone().flags("-Ctarget-feature=+lse -Cpanic=abort").build_file("libandroid.a");
    let renamed = [0, 1, 2].map(|pass| format!("--rename-section=.init_array.0000{pass}=hooks"));
    llvm("objcopy").args(renamed).arg(&archive).run().succeeds();
    compile(&project, "aarch64-linux-gnu-gcc main.c out/libandroid.a -o main");
    let on_chip =
        |chip| qemu("aarch64", "neoverse-n1", project.folder.join("main")).arg(chip).run();
    on_chip("exynos9820").prints("1");
    // Its kernel reports LSE, which its big cores lack.
    assert_eq!(on_chip("exynos9810").succeeds().stdout, "-1");
}

const THEIR_LIBRARY: &str = r#"
    #include <stdio.h>
    int ours(void);
    static int is_ready;
    __attribute__((constructor)) static void start(void) { is_ready = 1; }
    void theirs(void) { printf("%d %d", is_ready, ours()); }"#;

#[test]
fn someone_elses_library_keeps_its_constructors() {
    let link = |project: &Project, compiler: &str, library: &str, archive: &str, system: &str| {
        let project = project.clone().file("theirs.c", THEIR_LIBRARY);
        let project = project.file("main.c", "void theirs(void); int main(void) { theirs(); }");
        let folder = project.folder.display();
        compile(
            &project,
            &format!("{compiler} -shared -fPIC theirs.c {archive} {system} -o {library}"),
        );
        compile(&project, &format!("{compiler} main.c {folder}/{library} -o main.exe"));
        project.folder.join("main.exe")
    };
    let whole = "-Wl,--whole-archive out/libinside.a -Wl,--no-whole-archive -Wl,--allow-multiple-definition";
    let inside = |types| Project::new("inside").library(types, EXPORT);
    let check = |program: &Path| {
        on("Haswell", program).prints("1 1");
        // Our own constructors cannot be told from theirs and may fault, so the refusal comes first.
        let refused = on("Nehalem", program);
        assert_eq!(refused.succeeds().says(V3).stdout, "1 -1");
    };
    for (types, lto) in
        [("'cdylib', 'staticlib'", "off"), ("'cdylib', 'staticlib'", "fat"), ("'staticlib'", "off")]
    {
        let project = inside(types).cpu("x86-64-v3").env("CARGO_PROFILE_RELEASE_LTO", lto);
        project.cargo("build").succeeds();
        for linker in ["gcc", "gcc -fuse-ld=gold", "gcc -fuse-ld=mold"] {
            for archive in ["out/libinside.a", whole] {
                check(&link(&project, linker, "libtheirs.so", archive, ""));
            }
        }
    }

    let project = inside("'cdylib', 'staticlib'").target(MINGW).cpu("x86-64-v2");
    project.cargo("build").succeeds();
    for archive in ["out/libinside.a", whole] {
        let system = "-s -static-libgcc -lws2_32 -luserenv -lntdll -ldbghelp -lsynchronization";
        let program = link(&project, "x86_64-w64-mingw32-gcc", "theirs.dll", archive, system);
        wine(&program).run().prints("1 1");
        assert_eq!(
            wine(&program).env("CPUGUARD_SIMULATE", "x86-64").run().succeeds().stdout,
            "1 -1"
        );
    }
}

/// A build script's requirements reach only its own package's guards.
#[test]
fn without_its_constructors_no_export_of_a_library_runs() {
    let script = "fn main() { println!(\"cargo::rustc-env=CPUGUARD_SCRIPT=partial=avx\"); }";
    let project = Project::new("partial")
        .library("'cdylib'", &format!("extern crate modest; {}", EXPORT.replace("ours", "other")))
        .manifest("modest.path = 'modest'\n[lib]\ncrate-type = ['cdylib']")
        .file("build.rs", script)
        .file("modest/src/lib.rs", EXPORT)
        .file(
            "main.c",
            "#include <stdio.h>\nint ours(void); int main(void) { printf(\"%d\", ours()); }",
        );
    let modest = format!(
        "package.name = 'modest'\npackage.edition = '2024'\ndependencies.cpuguard.path = {:?}",
        cpuguard_lab::repository()
    );
    let project = with_initialiser(project.file("modest/Cargo.toml", &modest), "g++", "-mavx", "");
    compile(
        &project,
        &format!("gcc main.c {} -o main", project.build_file("libpartial.so").display()),
    );
    on("Haswell", project.folder.join("main")).prints("initialiser\n1");
    on("Nehalem", project.folder.join("main")).prints("-1");
}
