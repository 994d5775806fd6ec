//! The host API beside the real oneDNN, and the example that uses it.

use std::process::Command;

use cpuguard_lab::tools::{AARCH64, lab, on, qemu};
use cpuguard_lab::{Project, Run};

fn with_host(name: &str, main: &str) -> Project {
    Project::new(name)
        .manifest("[dependencies]\ncpuguard = { path = '$REPOSITORY', features = ['host'] }")
        .main(main)
}

const OURS: &str = r#"fn main() {
    let host = cpuguard::host();
    let [a, b, c] = [1, 2, 3].map(|level| host.cache_per_core(level).unwrap_or(0));
    println!("{} {a} {b} {c} {}", host.isa(), host.cores().unwrap_or(0));
}"#;

const ONEDNN: &str = r#"
    #include <cstdio>
    #include <map>
    extern "C" int dnnl_get_effective_cpu_isa();
    namespace dnnl::impl::cpu::platform { unsigned get_per_core_cache_size(int); unsigned get_num_cores(); }
    using namespace dnnl::impl::cpu::platform;
    int main() {
        std::map<int, const char *> names = {{0, "generic"}, {1, "sse41"}, {3, "avx"}, {7, "avx2"}, {0xf, "avx2_vnni"},
            {0x1f, "avx2_vnni_2"}, {0x27, "avx512_core"}, {0x67, "avx512_core_vnni"}, {0xe7, "avx512_core_bf16"}, {0x1ef, "avx512_core_fp16"}};
        // oneDNN requests AMX when it is asked for its tier. cpuguard does not.
        printf("%s %u %u %u %u\n", names.emplace(dnnl_get_effective_cpu_isa(), "avx512_core_fp16").first->second,
            get_per_core_cache_size(1), get_per_core_cache_size(2), get_per_core_cache_size(3), get_num_cores());
    }"#;

#[test]
fn the_same_answers_as_onednn() {
    let project = with_host("beside-onednn", OURS).file("onednn.cpp", ONEDNN);
    let libraries = lab("tools/lib").display().to_string();
    let link = [
        "onednn.cpp",
        "-o",
        "onednn",
        "-ldnnl",
        &format!("-L{libraries}"),
        &format!("-Wl,--allow-shlib-undefined,-rpath,{libraries}"),
    ];
    project.command("g++").args(link).run().succeeds();
    let (ours, theirs) = (project.build(), project.folder.join("onednn"));
    let models = [
        "",
        "Penryn",
        "Nehalem",
        "Westmere",
        "SandyBridge",
        "IvyBridge",
        "Haswell",
        "Broadwell",
        "Skylake-Client",
        "Denverton",
        "Snowridge",
        "Opteron_G5",
        "EPYC",
        "EPYC-Rome",
        "EPYC-Milan",
    ];
    for model in models {
        let [ours, theirs] = [&ours, &theirs].map(|program| {
            if model.is_empty() { Command::new(program).run() } else { on(model, program) }
        });
        let words = |outcome: &cpuguard_lab::Outcome| {
            Vec::from_iter(outcome.succeeds().stdout.split_whitespace().map(str::to_owned))
        };
        // On a real machine's hybrid or chiplet CPU, only the tier and the private cache are sure to agree.
        let compared = if model.is_empty() { 2 } else { 5 };
        assert_eq!(words(&ours)[..compared], words(&theirs)[..compared], "{model}");
    }
}

#[test]
fn the_example_picks_a_kernel_at_each_tier() {
    let project = with_host("kernels", include_str!("../../../examples/kernels.rs"));
    let (x86, arm) = (project.build(), project.target(AARCH64).build());
    for (arch, model, cap, choice) in [
        ("x86_64", "Haswell", "all", "tier avx2, kernel avx2"),
        ("x86_64", "Haswell", "avx2", "tier avx2, kernel avx2"),
        ("x86_64", "Haswell", "avx", "tier avx, kernel scalar"),
        ("x86_64", "Haswell", "x86-64-v2", "tier sse41, kernel scalar"),
        ("x86_64", "Haswell", "x86-64", "tier generic, kernel scalar"),
        ("x86_64", "Nehalem", "avx512_core", "tier sse41, kernel scalar"),
        ("aarch64", "cortex-a72", "all", "tier asimd, kernel neon"),
        ("aarch64", "a64fx", "all", "tier sve_512, kernel neon"),
        ("aarch64", "a64fx", "sve_256", "tier sve_256, kernel neon"),
        ("aarch64", "a64fx", "asimd", "tier asimd, kernel neon"),
        ("aarch64", "neoverse-n2", "all", "tier sve_128, kernel neon"),
    ] {
        let program = if arch == "x86_64" { &x86 } else { &arm };
        qemu(arch, model, program)
            .env("CPUGUARD_MAX_ISA", cap)
            .run()
            .succeeds()
            .says(choice)
            .says("total 589047772\n");
    }
}

#[test]
fn has_asks_the_machine_even_for_compiled_in_features() {
    let program = Project::new("compiled-in")
        .cpu("x86-64-v3")
        .main("fn main() { std::process::exit(cpuguard::has!(\"avx2\").into()) }")
        .build();
    on("Haswell", &program).exits(1);
    on("Nehalem", &program).exits(0);
}

#[test]
fn threads_follow_the_affinity_mask() {
    let program =
        with_host("threads", "fn main() { println!(\"{}\", cpuguard::host().threads()) }").build();
    let allowed = std::fs::read_to_string("/proc/self/status").unwrap();
    let first = allowed
        .split("Cpus_allowed_list:\t")
        .nth(1)
        .unwrap()
        .split(['-', ',', '\n'])
        .next()
        .unwrap();
    Command::new("taskset").args(["-c", first]).arg(program).run().prints("1");
}

#[test]
fn the_whole_api_compiles_everywhere() {
    let source = r#"#![deny(warnings)]
        cpuguard::guard!(fallback = "other", hint_unused);
        cpuguard::node!();
        #[cpuguard::export(or_return = -1.0, message = why)] #[unsafe(no_mangle)] extern "C" fn entry(_: u8) -> f64 { 0.0 }
        fn main() { println!("{:?} {} {}", cpuguard::host().cores(), cpuguard::timestamp(), cpuguard::has!("aes")) }"#;
    for target in [
        "i686-unknown-linux-gnu",
        "riscv64gc-unknown-linux-gnu",
        "powerpc64le-unknown-linux-gnu",
        "x86_64-unknown-linux-musl",
        "x86_64-pc-windows-gnu",
        "x86_64-pc-windows-msvc",
        "x86_64-apple-darwin",
        "aarch64-apple-darwin",
        "aarch64-linux-android",
        "wasm32-unknown-unknown",
    ] {
        let linker = if target.ends_with("msvc") || target.ends_with("android") {
            "-Clinker=true"
        } else {
            ""
        };
        with_host("everywhere", source)
            .target(target)
            .flags(&format!("-Dwarnings {linker}"))
            .debug()
            .cargo("build")
            .succeeds();
    }
}
