//! Runs programs under `qemu-user`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cpuguard_build::internal::parse;
use cpuguard_rt::Arch;

use super::log;
use crate::rehearsal::outcome::{Conditions, Ending, Launch, Outcome, Streams, tail};

pub struct Emulator {
    pub arch: Arch,
    program: PathBuf,
}

impl Emulator {
    pub fn find(arch: Arch, chosen: Option<PathBuf>) -> Result<Emulator> {
        let names = chosen.map_or_else(
            || ["", "-static"].map(|suffix| format!("qemu-{}{suffix}", arch.name()).into()).into(),
            |path| vec![path],
        );
        let program = names.iter().find(|name| Command::new(name).arg("--version").output().is_ok()).with_context(|| {
            format!(
                "{} was not found. Install QEMU's user mode, which runs on Linux only: `apt install qemu-user`, \
                 `dnf install qemu-user` or `pacman -S qemu-user`",
                names[0].display()
            )
        })?;
        Ok(Emulator { arch, program: program.clone() })
    }

    pub fn command(&self, model: &str) -> Command {
        let mut command = Command::new(&self.program);
        let libraries = PathBuf::from(format!("/usr/{}-linux-gnu", self.arch.name()));
        if self.arch != cpuguard_rt::platform::ARCH
            && std::env::var_os("QEMU_LD_PREFIX").is_none()
            && libraries.is_dir()
        {
            command.arg("-L").arg(libraries);
        }
        command.args(["-cpu", model]).env_remove("CPUGUARD_SIMULATE").env_remove("CPUGUARD_IGNORE");
        command
    }

    pub fn run(&self, launch: &Launch, model: &str, conditions: Conditions) -> Result<Outcome> {
        let scratch = tempfile::tempdir()?;
        let (log, errors) = (scratch.path().join("log"), scratch.path().join("errors"));
        let mut command = self.command(model);
        command.args(["-d", "page,strace", "-D"]).arg(&log).arg(&launch.program);
        launch.prepare(&mut command, conditions.streams);
        let status = wait(command.stderr(File::create(&errors)?).spawn()?, conditions.timeout)?;

        let is_noise =
            |line: &str| line.contains("TCG doesn't support") || line.starts_with("qemu: uncaught");
        if conditions.streams != Streams::Quiet {
            for line in BufReader::new(File::open(&errors)?).split(b'\n').map_while(Result::ok) {
                if !is_noise(&String::from_utf8_lossy(&line)) {
                    let _ = io::stderr().write_all(&[&line, &b"\n"[..]].concat());
                }
            }
        }
        let errors = tail(&File::open(errors)?)?;
        let log = File::open(log).with_context(|| format!("QEMU did not start: {errors}"))?;
        let mut outcome = log::read(&log, &fs::canonicalize(&launch.program)?);
        outcome.ending = status.map_or(Ending::TimedOut, ending);
        outcome.fault = outcome.fault.filter(|_| outcome.ending == Ending::Signalled(SIGILL));
        let missing = errors.lines().find_map(|line| line.split_once("  missing:   "));
        outcome.refusal = missing.map(|it| parse(self.arch, it.1).unwrap_or_default().named);
        outcome.errors = errors.split_inclusive('\n').filter(|line| !is_noise(line)).collect();
        Ok(outcome)
    }
}

const SIGILL: i32 = 4;

fn ending(status: ExitStatus) -> Ending {
    // Its text starts with "signal: 4", and the number has no portable getter.
    let signal = || status.to_string().split(' ').nth(1)?.parse().ok();
    status.code().map_or_else(|| Ending::Signalled(signal().unwrap_or(0)), Ending::Exited)
}

/// Gives nothing if it had to be killed.
fn wait(mut child: Child, timeout: Duration) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while start.elapsed() < timeout {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        let pause = start.elapsed() / 16;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
    child.kill().and_then(|()| child.wait()).map(|_| None)
}
