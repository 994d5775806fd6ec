//! Runs programs under `qemu-user`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cpuguard_rt::Arch;

pub struct Emulator {
    pub arch: Arch,
    program: PathBuf,
    timeout: Duration,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub program: &'a Path,
    pub arguments: &'a [OsString],
    /// The package's folder, for a test.
    pub folder: Option<&'a Path>,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Exited(i32),
    IllegalInstruction,
    OtherSignal,
    TimedOut,
}

pub struct Outcome {
    pub ending: Ending,
    pub status: String,
    /// The end of standard error.
    pub errors: String,
    /// QEMU's trace of system calls and signals, which tells where a fault was.
    pub log: File,
}

impl Emulator {
    pub fn find(arch: Arch, chosen: Option<PathBuf>, timeout: Duration) -> Result<Emulator> {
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
        Ok(Emulator { arch, program: program.clone(), timeout })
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
        command
            .args(["-cpu", model])
            .env_remove("CPUGUARD_SIMULATE")
            .env_remove("CPUGUARD_IGNORE")
            .stdin(Stdio::null());
        command
    }

    /// With no model, it has all that QEMU can emulate.
    pub fn run(&self, model: Option<&str>, run: &Run) -> Result<Outcome> {
        let scratch = tempfile::tempdir()?;
        let (log, errors) = (scratch.path().join("log"), scratch.path().join("errors"));
        let mut command = self.command(model.unwrap_or("max"));
        command
            .args(["-d", "page,strace", "-D"])
            .arg(&log)
            .arg(fs::canonicalize(run.program)?)
            .args(run.arguments);
        if let Some(folder) = run.folder {
            command.current_dir(folder).env("CARGO_MANIFEST_DIR", folder);
        }
        let (mut child, start) =
            (command.stdout(Stdio::null()).stderr(File::create(&errors)?).spawn()?, Instant::now());
        let (ending, status) = loop {
            match child.try_wait()? {
                Some(status) if status.to_string().contains("SIGILL") => {
                    break (Ending::IllegalInstruction, status);
                }
                Some(status) => {
                    break (status.code().map_or(Ending::OtherSignal, Ending::Exited), status);
                }
                None if start.elapsed() > self.timeout => {
                    break (Ending::TimedOut, child.kill().and_then(|()| child.wait())?);
                }
                None => std::thread::sleep(
                    (start.elapsed() / 16)
                        .clamp(Duration::from_millis(1), Duration::from_millis(100)),
                ),
            }
        };
        let (mut errors, mut tail) = (File::open(errors)?, Vec::new());
        errors.seek(SeekFrom::Start(errors.metadata()?.len().saturating_sub(1 << 16)))?;
        errors.read_to_end(&mut tail)?;
        let tail = String::from_utf8_lossy(&tail);
        let errors = tail
            .split_inclusive('\n')
            .filter(|line| {
                !line.contains("TCG doesn't support") && !line.starts_with("qemu: uncaught")
            })
            .collect();
        Ok(Outcome {
            ending,
            status: status.to_string(),
            errors,
            log: File::open(log).with_context(|| format!("QEMU did not start: {tail}"))?,
        })
    }
}
