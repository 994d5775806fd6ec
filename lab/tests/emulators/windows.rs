//! Windows programs under Wine, which runs on the real CPU: `CPUGUARD_SIMULATE` stands in for an old one.

use std::process::Command;

use cpuguard_lab::tools::{MINGW, lab, llvm, wine};
use cpuguard_lab::{HELLO, Project, Run, V2};

use crate::{COMPILE_INITIALISER, INITIALISER, WITH_CC, recorded};

const TLS_CALLBACK: &str = r#"
    unsafe extern "system" { fn GetStdHandle(which: i32) -> usize; fn WriteFile(to: usize, text: *const u8, length: u32, done: &mut u32, _: usize) -> i32; }
    extern "system" fn callback(_: usize, reason: u32, _: usize) {
        if reason == 1 { unsafe { WriteFile(GetStdHandle(-11), b"callback\n".as_ptr(), 9, &mut 0, 0) }; }
    }
    #[used] #[unsafe(link_section = ".CRT$XLB")] static CALLBACK: extern "system" fn(usize, u32, usize) = callback;"#;

#[test]
fn the_guard_precedes_tls_callbacks_and_initialisers() {
    let project = (Project::new("windows").target(MINGW).cpu("x86-64-v2").manifest(WITH_CC))
        .file("build.rs", &COMPILE_INITIALISER.replace("-mavx2", "-msse4.2"))
        .file("early.cpp", INITIALISER)
        .main(&format!("{TLS_CALLBACK} #[cpuguard::main(help = \"é\")] {HELLO}"));
    for lto in ["off", "fat"] {
        let program = project
            .clone()
            .env("CARGO_PROFILE_RELEASE_LTO", lto)
            .env("CARGO_PROFILE_RELEASE_STRIP", "true")
            .build();
        wine(&program).run().prints("callback\ninitialiser\nok");
        wine(&program)
            .env("CPUGUARD_SIMULATE", "x86-64")
            .run()
            .refuses("popcnt sse4.1 sse4.2 ssse3")
            .says("\né\n");
        assert!(
            V2.ends_with("sse4.1 sse4.2 ssse3")
                && recorded(&program, "requires") == ["popcnt sse4.1 sse4.2 ssse3"]
        );
    }
}

/// Starts a program with no standard handles, and reports and closes any dialog that it shows.
const DESKTOP: &str = r#"
    #include <stdio.h>
    #include <windows.h>
    int main(int count, char **arguments) {
        STARTUPINFOA startup = { .cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES };
        PROCESS_INFORMATION process;
        DWORD code;
        char text[2000];
        CreateProcessA(arguments[1], NULL, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, NULL, &startup, &process);
        for (int tries = 0; tries < 600 && WaitForSingleObject(process.hProcess, 100); tries++) {
            HWND dialog = FindWindowA("\x23" "32770", NULL);
            if (dialog && IsWindowVisible(dialog) && GetDlgItemTextA(dialog, 0xffff, text, sizeof text)) {
                printf("dialog: %s", text);
                PostMessageA(dialog, WM_CLOSE, 0, 0);
            }
        }
        GetExitCodeProcess(process.hProcess, &code);
        return code;
    }"#;

#[test]
fn only_a_gui_program_with_nowhere_to_write_shows_a_message_box() {
    let project = Project::new("gui").target(MINGW).cpu("x86-64-v2").file("desktop.c", DESKTOP);
    project
        .command("x86_64-w64-mingw32-gcc")
        .args(["desktop.c", "-o", "desktop.exe"])
        .run()
        .succeeds();
    let console = project.build();
    let gui = project
        .clone()
        .main(&format!("#![windows_subsystem = \"windows\"] #[cpuguard::main] {HELLO}"))
        .build();
    llvm("readobj")
        .arg("--coff-imports")
        .arg(&gui)
        .run()
        .succeeds()
        .omits("MessageBox")
        .omits("USER32");
    wine(&gui).env("CPUGUARD_SIMULATE", "x86-64").run().exits(78).says("cannot run");

    // A prefix of its own, since Wine chooses its display when its first program starts.
    let prefix = project.folder.join("prefix");
    Command::new("cp").arg("-a").arg(lab("wine")).arg(&prefix).run().succeeds();
    let on_desktop = |program| {
        let mut command = project.command("xvfb-run");
        command
            .args(["-a", "sh", "-c", "wine desktop.exe \"$0\"; code=$?; wineserver -k; exit $code"])
            .arg(program);
        command
            .env("WINEPREFIX", &prefix)
            .env("WINEDEBUG", "-all")
            .env("CPUGUARD_SIMULATE", "x86-64")
            .run()
    };
    on_desktop(gui).exits(78).says("dialog: gui 1.4.0 cannot run on this CPU.");
    on_desktop(console).exits(78).omits("dialog");
    std::fs::remove_dir_all(prefix).unwrap();
}
