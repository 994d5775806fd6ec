//! Instructions that no row names, or that the decoders do not know, never pass the audit.

use std::path::PathBuf;

use cargo_cpuguard::analysis::decode::{Flow, describe};
use cargo_cpuguard::binary::image;
use cpuguard_lab::tools::{AARCH64, MINGW, host, llvm};
use cpuguard_lab::{Outcome, Project, Run};
use cpuguard_rt::feature::x86::APXF;

use crate::tool;

/// Audits a program that runs `code` if `condition` holds.
fn audit(target: &str, condition: &str, code: &str, words: &str) -> Outcome {
    // Tests run side by side, so each needs a folder of its own.
    let name = std::thread::current().name().unwrap().replace("::", "-");
    let project = Project::new(&name).target(target).main(&format!(
        "#[inline(never)] fn work() {{ unsafe {{ std::arch::asm!({code:?}, clobber_abi(\"C\"), options(raw)) }} }}
        fn main() {{ if {condition} {{ work() }} }}"
    ));
    tool(&project, &format!("audit {words}")).arg(project.build()).run()
}

#[test]
fn on_x86_64() {
    let v4 = "--baseline x86-64-v4";
    for (code, exit, text) in [
        ("add r16, rax", 1, "required: apxf in"),
        ("add rax, rcx, 1000", 1, "required: apxf in"),
        ("vaddps zmm0, zmm1, [r20 + 8*r21]", 1, "required: apxf in"),
        // What follows an instruction of APX is read too.
        ("{nf} imul r17, [rsp + 8], 1000; adcx rax, rcx", 1, "required: adx apxf in"),
        ("vminmaxps zmm0, zmm1, zmm2, 1", 2, ": .byte 0x62, 0xf3, 0x75, 0x48, 0x52, 0xc2, 0x01\n"),
        ("vexp2ps zmm0, zmm1", 2, ": vexp2ps zmm0, zmm1\n"),
        ("movrs rax, [rsp]", 2, ": .byte 0x48, 0x0f, 0x38, 0x8b\n"),
        ("serialize", 2, "unread: an unlisted extension in crate blind"),
        ("wrssq [rsp], rax", 2, ", 1 unread\n"),
        ("lea rax, [rip + 2f]; 2: movrs rax, [rsp]", 2, ", 1 unread\n"),
        ("rdpmc; rdsspq rax; cldemote [rsp]; prefetchwt1 [rsp]; rdtsc", 0, "PASS"),
    ] {
        audit(host(), "true", code, v4).exits(exit).says(text);
    }
    audit(host(), "true", "add r16, rax", "--baseline x86-64-v4+apxf").succeeds();
    audit(host(), "true", "serialize", "").exits(2).says("COULD NOT TELL").says("main > blind");
    audit(host(), "true", "serialize; lzcnt eax, ecx", "").exits(1).says("FAIL");
    audit(host(), "true", "serialize", "--json").exits(2).says("\"class\": \"unread\"");
    let check = "is_x86_feature_detected!(\"avx512fp16\")";
    audit(host(), check, "movrs rax, [rsp]", "").succeeds().says(" 1 dispatched");
}

#[test]
fn on_aarch64() {
    for (code, exit, text) in [
        (".inst 0x74010040", 2, "cbgt"),
        (".arch_extension ls64; ld64b x0, [x9]", 2, "ld64b"),
        (".arch_extension predres; cfp rctx, x0", 2, ", 1 unread\n"),
        (".inst 0x02000000", 2, ": .inst 0x02000000\n"),
        (".arch_extension lor; ldlar x0, [sp]", 1, "required: lor in"),
        (".inst 0x65020020", 1, "sve-b16b16"),
        (".arch_extension rng; mrs x0, rndr", 1, "required: rand in"),
        (".arch_extension ccpp; dc cvap, x0", 1, "required: dpb in"),
        (".arch_extension ccdp; dc cvadp, x0", 1, "required: dpb2 in"),
        (".arch_extension dit; msr dit, #1", 1, "required: dit in"),
        (".arch_extension ssbs; mrs x0, ssbs", 1, "required: ssbs in"),
        (".arch_extension mte; dc gzva, x0", 1, "required: mte in"),
        (".arch_extension sme; mrs x0, tpidr2_el0", 1, "required: sme in"),
        (".arch armv8.6-a; mrs x0, cntvctss_el0", 1, "required: ecv in"),
        (".arch_extension sve; cntd x0", 1, "required: sve in"),
        (".arch_extension sve; cmp w0, #46; b.ne 2f; cntd x0; 2:", 0, "PASS"),
        ("mrs x0, cntvct_el0; mrs x0, fpcr; dc cvau, x0; dc zva, x0; hint #40", 0, "PASS"),
    ] {
        audit(AARCH64, "true", code, "").exits(exit).says(text);
    }
}

#[test]
fn data_among_code_is_no_unknown_instruction() {
    let table = ".byte 0xd5, 0x10, 0x01, 0xc0, 0x0f, 0x0e, 0x06";
    let apart =
        format!("lea rax, [rip + 2f]; .pushsection .text.table, \"ax\"; 2: {table}; .popsection");
    audit(host(), "true", &apart, "").succeeds().says(" 0 unknown");
    audit(host(), "true", &apart.replace("lea rax, [rip + 2f]", "call 2f"), "").exits(1);
    audit(
        AARCH64,
        "true",
        "ldr x0, 2f; cbz x0, 3f; bl abort; 2: .inst 0x12000000, 0x02000000; 3:",
        "",
    )
    .succeeds();
    // As MSVC lays out a jump table.
    let within = "test ecx, ecx; jz 3f; jmp rax; .byte 0xd5, 0x10, 0x01, 0xc0; 3:";
    audit(MINGW, "true", within, "").succeeds();
    audit(host(), "true", within, "").exits(1);
}

#[test]
fn a_main_that_no_table_lists_is_code() {
    let project = Project::new("unlisted")
        .file("main.c", "int main(void) { __asm__ volatile(\".byte 0xd5, 0x10, 1, 0xc0\"); }");
    let flags = ["-O2", "-s", "-fno-asynchronous-unwind-tables", "main.c", "-omain"];
    project.command("gcc").args(flags).run().succeeds();
    tool(&project, "audit main").run().exits(1).says("required: apxf");
}

/// Ordinary code that is compiled for APX, and AVX10.2 in each shape of operand.
fn with_apx() -> PathBuf {
    let main = r#"fn main() { unsafe { std::arch::asm!(
        "vminmaxps zmm0, zmm1, [r17 + 4*r30 + 1000], 1; vcvttps2ibs ymm0, [rip + 9]; vaddbf16 zmm0, zmm1, [rsp]
        add ax, cx, 1000; ctestb {{dfv=zf}} dword ptr [r16], 70000; ctestb {{dfv=zf}} cl, 7; shld r16, r17, rax, 3
        kmovq k1, r20; rorx r16, [r17], 3; {{nf}} andn eax, ecx, edx; neg r16, qword ptr [r18]",
        clobber_abi("C")) } }"#;
    Project::new("apx")
        .manifest("[dependencies]\nregex-syntax = '0.8'")
        .main(&main.replace("{ unsafe", "{ println!(\"{:?}\", regex_syntax::parse(\"a\")); unsafe"))
        .cpu("diamondrapids")
        .build()
}

#[test]
fn newer_instructions_are_as_long_as_llvm_says() {
    let program = with_apx();
    let inputs = cargo_cpuguard::release::open(&program).unwrap();
    let binaries = inputs[0].binaries().unwrap();
    let image = image::read(&binaries[0].file).unwrap();
    let listing = llvm("objdump").args(["-d", "-j.text"]).arg(&program).run().stdout;
    let mut found = 0;
    for line in listing.lines().filter(|line| line.starts_with(' ') && line.contains('\t')) {
        let (address, rest) = line.trim_start().split_once(':').unwrap();
        let (bytes, text) = rest.split_once('\t').unwrap();
        if text.trim() == "lock" {
            continue;
        }
        let (instruction, _) = describe(&image, u64::from_str_radix(address, 16).unwrap());
        assert!(instruction.flow != Flow::Invalid, "{line}");
        assert_eq!(usize::from(instruction.length), bytes.split_whitespace().count(), "{line}");
        let has_new_register = (16..32).any(|number| text.contains(&format!("%r{number}")));
        assert!(!has_new_register || instruction.features.contains(APXF), "{line}");
        if let Some((_, target)) = text.split_once("(%rip)").and_then(|it| it.1.split_once("# 0x"))
        {
            let target = u64::from_str_radix(target.split(' ').next().unwrap(), 16).unwrap();
            assert_eq!(instruction.target, image.constant(target).unwrap_or(target), "{line}");
        }
        found += usize::from(instruction.features.contains(APXF));
    }
    assert!(found > 1000, "{found}");
}
