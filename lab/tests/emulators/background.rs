//! Runs of the tool that overlap, in an order that the test chooses.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use cpuguard_lab::{Outcome, Project};

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(600), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// It is killed if the test fails first.
pub struct Background {
    pub child: Child,
    outputs: [PathBuf; 2],
}

impl Background {
    pub fn start(project: &Project, name: &str, command: &mut Command) -> Background {
        let outputs = ["out", "err"].map(|stream| project.folder.join(format!("{name}.{stream}")));
        let [stdout, stderr] = outputs.each_ref().map(|path| File::create(path).unwrap());
        let child = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().unwrap();
        Background { child, outputs }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Lets it go as far as it can, and tells whether it is then waiting for another run.
    pub fn comes_to_wait(&mut self) -> bool {
        let errors = self.outputs[1].clone();
        let is_waiting = || fs::read_to_string(&errors).unwrap().contains("waiting for another");
        wait_until(|| is_waiting() || self.has_ended());
        !self.has_ended()
    }

    pub fn finish(mut self) -> Outcome {
        wait_until(|| self.has_ended());
        let [stdout, stderr] =
            self.outputs.each_ref().map(|path| fs::read_to_string(path).unwrap());
        let command = self.outputs[0].display().to_string();
        Outcome { command, status: self.child.wait().unwrap(), stdout, stderr }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
