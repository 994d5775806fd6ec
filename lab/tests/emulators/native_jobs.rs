//! A command that is rehearsed natively keeps its streams, signals, exit code and job control.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use cpuguard_lab::tools::release_tool;
use cpuguard_lab::{Project, Run};

use crate::native::{rehearse, script, with_main};

/// The letter in `/proc`, or a space if the process is gone.
fn state(pid: u32) -> char {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").and_then(|it| it.1.chars().next()).unwrap_or(' ')
}

#[track_caller]
fn comes_to(pid: u32, states: &str) {
    let start = Instant::now();
    while !states.contains(state(pid)) {
        assert!(start.elapsed().as_secs() < 60, "it stays in state {}", state(pid));
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Starts a script as a job of its own, and reads the process number that it prints first.
fn start(project: &Project, words: &str, text: &str) -> (Child, u32) {
    // A shell has its background jobs ignore interrupts, and this test may be one.
    let (mut command, tool) = (project.command("env"), rehearse(project, words));
    command.arg("--default-signal").arg(tool.get_program()).args(tool.get_args());
    command.arg(text).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut tool, mut line) = (command.spawn().unwrap(), String::new());
    BufReader::new(tool.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (tool, line.trim().parse().unwrap())
}

fn signal(name: &str, target: &str) {
    Command::new("sh").args(["-c", &format!("kill -{name} {target}")]).run().succeeds();
}

#[test]
fn streams_and_exit_codes() {
    let project = Project::new("streams");
    let piped = |words: &str| {
        let text = format!("echo given | \"$0\" rehearse {words} 'cat; echo said >&2; exit 7'");
        project.command("sh").args(["-c", &text]).arg(release_tool()).run()
    };
    let runner = piped("--runner sh -c");
    assert_eq!([&runner.exits(7).stdout, &runner.stderr], ["given\n", "said\n"]);
    assert!(piped("sh -- -c").exits(2).says("exit code 7").stdout.starts_with("given\nsh, with"));
    let json = piped("--json sh -- -c");
    assert!(
        json.says("\"exit_code\": 7").stdout.starts_with('{') && json.stderr == "given\nsaid\n"
    );
    rehearse(&project, "--runner sh -c").arg("kill -SEGV $$").run().exits(139);
    rehearse(&project, "--runner printf %s, -- --json").run().prints("--,--json,");
}

#[test]
fn its_own_signals_arrive() {
    let main = r#"volatile int count; void counts(int it) { count++; }
        void *waits(void *it) { for (;;) pause(); }
        int main(void) {
            int all[] = { SIGTRAP, SIGUSR1, SIGRTMIN + 3, SIGILL };
            for (int at = 0; at < 4; at++) signal(all[at], counts), raise(all[at]);
            asm("int3");
            pthread_t thread;
            pthread_create(&thread, 0, waits, 0), pthread_cancel(thread), pthread_join(thread, 0);
            int child = fork(), stopped, ended;
            if (!child) _exit(raise(SIGSTOP) + 9);
            waitpid(child, &stopped, WUNTRACED), kill(child, SIGCONT), waitpid(child, &ended, 0);
            printf("%d %d %d", count, WIFSTOPPED(stopped), WEXITSTATUS(ended));
        }"#;
    rehearse(&with_main("signals", main, ""), "--runner ./main").run().prints("5 1 9");
}

#[test]
fn a_signal_to_the_tool_reaches_the_command() {
    let project = Project::new("forwarded");
    let text = "trap 'kill $!; exit 5' TERM; sleep 99 & echo $$; wait";
    for (words, code, said) in [("--runner sh -c", 5, ""), ("sh -- -c", 2, "interrupted")] {
        let (tool, _) = start(&project, words, text);
        signal("TERM", &tool.id().to_string());
        let output = tool.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(code));
        assert!(String::from_utf8_lossy(&output.stdout).contains(said));
    }
}

#[test]
fn a_job_is_suspended_and_goes_on() {
    let (tool, command) = start(&Project::new("job"), "--runner sh -c", "echo $$; read x; echo on");
    for target in [format!("-{}", tool.id()), tool.id().to_string()] {
        signal("TSTP", &target);
        comes_to(tool.id(), "T");
        comes_to(command, "t");
        signal("CONT", &target);
        comes_to(command, "S");
    }
    assert_eq!(tool.wait_with_output().unwrap().stdout, b"on\n");
}

#[test]
fn no_process_is_left_behind() {
    let project = Project::new("left");
    let daemon = "setsid sleep 999 > /dev/null & echo $!";
    let (mut tool, left) = start(&project, "sh -- -c", &format!("{daemon}; read x"));
    tool.kill().and_then(|()| tool.wait()).unwrap();
    comes_to(left, " Z");

    let first_line = |text: &str| text.lines().next().unwrap().parse().unwrap();
    let report = script(&project, daemon);
    comes_to(first_line(&report.succeeds().says("the rest of sleep, which outlived").stdout), " Z");
    let report =
        rehearse(&project, "--timeout 1 sh -- -c").arg(format!("{daemon}; sleep 999")).run();
    comes_to(first_line(&report.exits(2).says("timed out").stdout), " Z");
}

#[test]
fn only_its_own_living_processes_are_killed() {
    let project = Project::new("only-its-own");
    let text = "for _ in 1 2 3 4; do (for _ in $(seq 200); do it=$(:); done) & done; wait; sleep 999 > /dev/null &";
    let mut strace = project.command("strace");
    // Without `-f`, it leaves the command to the tool.
    strace
        .args(["-e", "trace=kill"])
        .arg(release_tool())
        .args(["rehearse", "bash", "--", "-c", text]);
    strace.run().succeeds().says("SIGKILL) ").omits("ESRCH");
}

#[test]
fn an_ignored_signal_interrupts_nothing_and_any_child_inherits_the_breakpoints() {
    let main = r#"
        #include <sys/epoll.h>
        #include <sys/syscall.h>
        int main(void) {
            struct epoll_event event;
            if (!fork()) _exit(usleep(50000));
            printf("%d", epoll_wait(epoll_create1(0), &event, 1, 300));
            for (int at = 0; at < 50; at++) {
                // With CLONE_PARENT.
                if (!syscall(SYS_clone, 0x8000 | SIGCHLD, 0, 0, 0, 0)) {
                    asm("cpuid" ::: "rax", "rbx", "rcx", "rdx");
                    _exit(write(1, ".", 1));
                }
            }
        }"#;
    let output = rehearse(&with_main("unusual", main, ""), "--runner sh -c")
        .arg("./main; true")
        .run()
        .stdout;
    assert_eq!((output.replace('.', ""), output.len()), ("0".to_owned(), 51));
}

#[test]
fn it_follows_a_command_that_suspends_itself_or_dies_of_an_interrupt() {
    let (mut tool, _) =
        start(&Project::new("follows"), "sh -- -c", "echo $$; kill -TSTP $$; read x");
    comes_to(tool.id(), "T");
    signal("CONT", &tool.id().to_string());
    signal("INT", &tool.id().to_string());
    let _input = tool.stdin.take();
    assert!(tool.wait().unwrap().to_string().contains("SIGINT"));
}
