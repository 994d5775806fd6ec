//! Runs a command, and makes claims about how it ended.

use std::process::{Command, ExitStatus, Stdio};

#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub trait Run {
    fn run(&mut self) -> Outcome;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> Outcome {
        let command = format!("{:?} {:?}", self.get_program(), self.get_args().collect::<Vec<_>>());
        let output =
            self.stdin(Stdio::null()).output().unwrap_or_else(|error| panic!("{command}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        // QEMU warns of each feature of a model that it cannot emulate.
        let is_noise = |line: &&str| line.contains("TCG doesn't support");
        let stderr =
            text(&output.stderr).split_inclusive('\n').filter(|line| !is_noise(line)).collect();
        Outcome { command, status: output.status, stdout: text(&output.stdout), stderr }
    }
}

impl Outcome {
    #[track_caller]
    fn claim(&self, holds: bool, claim: &str) -> &Self {
        let Outcome { command, status, stdout, stderr } = self;
        assert!(
            holds,
            "expected {claim}\n{command}: {status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}"
        );
        self
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        self.claim(self.status.code() == Some(code), &format!("exit code {code}"))
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    /// It ran to its end, printed `stdout`, and nothing else.
    #[track_caller]
    pub fn prints(&self, stdout: &str) -> &Self {
        self.succeeds().claim(
            self.stdout.trim_end() == stdout && self.stderr.is_empty(),
            &format!("only {stdout:?}"),
        )
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        self.claim(self.stdout.contains(text) || self.stderr.contains(text), &format!("{text:?}"))
    }

    #[track_caller]
    pub fn omits(&self, text: &str) -> &Self {
        self.claim(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            &format!("no {text:?}"),
        )
    }

    /// The `missing:` line of a refusal that came before any output.
    #[track_caller]
    pub fn missing(&self) -> &str {
        self.exits(78).claim(self.stdout.is_empty(), "no output").says("  missing:   ");
        self.stderr.lines().find_map(|line| line.strip_prefix("  missing:   ")).unwrap()
    }

    #[track_caller]
    pub fn refuses(&self, missing: &str) -> &Self {
        self.claim(self.missing() == missing, &format!("missing: {missing}"))
    }

    /// It died of an illegal instruction, natively or under Wine.
    #[track_caller]
    pub fn faults(&self) -> &Self {
        let is_illegal = self.status.to_string().contains("SIGILL")
            || self.stderr.contains("illegal instruction");
        self.claim(is_illegal, "an illegal instruction")
    }
}
