//! A scratch Cargo project.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use crate::{Outcome, Run, repository, scratch, tools};

/// Prints "ok" after floating-point and vector work, so that a build for a newer CPU really faults.
pub const HELLO: &str = r#"
    fn main() {
        let values: Vec<f32> = (0..std::hint::black_box(64)).map(|value| value as f32 * 0.5).collect();
        assert_eq!(values.iter().sum::<f32>(), 1008.0);
        println!("ok");
    }"#;

/// Projects share build folders, so that each need not compile cpuguard's host crates again.
static LANES: [Mutex<()>; 4] = [const { Mutex::new(()) }; 4];

fn lane(among: std::ops::Range<usize>) -> (MutexGuard<'static, ()>, PathBuf) {
    let free = among.clone().find_map(|at| Some((at, LANES[at].try_lock().ok()?)));
    let (at, held) = free.unwrap_or_else(|| {
        (among.start, LANES[among.start].lock().unwrap_or_else(|error| error.into_inner()))
    });
    (held, scratch(&format!("lane-{at}")))
}

#[derive(Clone)]
pub struct Project {
    pub name: String,
    pub folder: PathBuf,
    target: String,
    toolchain: Option<PathBuf>,
    profile: &'static str,
    lanes: std::ops::Range<usize>,
    environment: Vec<(String, OsString)>,
}

impl Project {
    /// [`HELLO`] with the attribute, built for release.
    pub fn new(name: &str) -> Project {
        let folder = scratch(&format!("projects/{name}"));
        fs::remove_dir_all(&folder).unwrap();
        let (name, target) = (name.to_owned(), tools::host().to_owned());
        let project = Project {
            name,
            folder,
            target,
            toolchain: None,
            profile: "release",
            lanes: 0..3,
            environment: Vec::new(),
        };
        // The workspace's lock file holds the versions that have been fetched.
        let project = project
            .file("Cargo.lock", &fs::read_to_string(repository().join("Cargo.lock")).unwrap());
        let project = project.manifest("").options("");
        if tools::is_emulated() { project.target(tools::AARCH64) } else { project }
    }

    /// A copy of a folder of the repository, whose manifest is under `examples` or `benches`.
    pub fn copy_of(path: &str) -> Project {
        // Tests run side by side, each in a thread that is named after it.
        let user = std::thread::current().name().unwrap_or_default().replace("::", "-");
        let project = Project::new(&format!("{}-{user}", path.replace('/', "-")));
        fs::remove_dir_all(&project.folder).unwrap();
        tools::copy_folder(&repository().join(path), &project.folder);
        let manifest = fs::read_to_string(project.folder.join("Cargo.toml")).unwrap();
        project.file("Cargo.toml", &manifest.replace("../..", &portable(repository())))
    }

    pub fn file(self, path: &str, text: &str) -> Project {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// `rest` follows the dependency on cpuguard, unless it has `[dependencies]` of its own.
    /// `$REPOSITORY` stands for this checkout.
    pub fn manifest(self, rest: &str) -> Project {
        let dependency = if rest.contains("[dependencies]") {
            ""
        } else {
            "[dependencies]\ncpuguard.path = '$REPOSITORY'"
        };
        let package =
            format!("[package]\nname = '{}'\nversion = '1.4.0'\nedition = '2024'", self.name);
        let text = format!("{package}\n[workspace]\n{dependency}\n{rest}\n");
        self.file("Cargo.toml", &text.replace("$REPOSITORY", &portable(repository())))
    }

    pub fn main(self, source: &str) -> Project {
        self.file("src/main.rs", source)
    }

    /// Makes it a library of these crate types.
    pub fn library(self, types: &str, source: &str) -> Project {
        let _ = fs::remove_file(self.folder.join("src/main.rs"));
        self.manifest(&format!("[lib]\ncrate-type = [{types}]")).file("src/lib.rs", source)
    }

    pub fn options(self, options: &str) -> Project {
        self.main(&format!("#[cpuguard::main({options})]{HELLO}"))
    }

    pub fn unguarded(self) -> Project {
        self.main(HELLO)
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Project {
        self.environment.push((name.to_owned(), value.into()));
        self
    }

    pub fn flags(self, flags: &str) -> Project {
        self.env("RUSTFLAGS", flags)
    }

    pub fn cpu(self, cpu: &str) -> Project {
        self.flags(&format!("-Ctarget-cpu={cpu}"))
    }

    pub fn debug(self) -> Project {
        Project { profile: "dev", ..self }
    }

    /// Keeps it to one build folder, for dependencies that take long to build.
    pub fn own_lane(self) -> Project {
        Project { lanes: 3..4, ..self }
    }

    /// Uses the toolchain in this sysroot.
    pub fn toolchain(self, sysroot: PathBuf) -> Project {
        Project { toolchain: Some(sysroot), ..self }
    }

    /// Cross-compiles with the lab's toolchain and linkers.
    pub fn target(self, target: &str) -> Project {
        let mut project =
            Project { target: target.to_owned(), ..self }.toolchain(tools::lab("rust"));
        if let Some(linker) = tools::linker(target) {
            project = project.env(
                &format!("CARGO_TARGET_{}_LINKER", target.to_uppercase().replace('-', "_")),
                linker,
            );
        }
        project
    }

    /// A program to run in the project's folder, with its environment and none of the test run's.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for name in [
            "RUSTFLAGS",
            "CARGO_ENCODED_RUSTFLAGS",
            "CARGO_TARGET_DIR",
            "CFLAGS",
            "CXXFLAGS",
            "CARGO_TERM_COLOR",
        ] {
            command.env_remove(name);
        }
        if let Some(bin) = self.toolchain.as_ref().map(|sysroot| sysroot.join("bin")) {
            // rustup's path would have it load another toolchain's compiler, and use that sysroot.
            command
                .env_remove("LD_LIBRARY_PATH")
                .env("RUSTC", bin.join("rustc"))
                .env("RUSTDOC", bin.join("rustdoc"))
                .env("CARGO", bin.join("cargo"));
        }
        command
            .env("CARGO_INCREMENTAL", "0")
            .envs(self.environment.clone())
            .current_dir(&self.folder);
        command
    }

    /// Cargo, with the project's own target folder and no arguments yet.
    pub fn bare_cargo(&self) -> Command {
        self.command(
            self.toolchain
                .as_ref()
                .map_or(env!("CARGO").into(), |sysroot| sysroot.join("bin/cargo")),
        )
    }

    /// Runs `action` with a shared build folder that nothing else is using.
    pub fn in_lane<T>(&self, action: impl FnOnce(&Project, &Path) -> T) -> T {
        let (_held, folder) = lane(self.lanes.clone());
        action(&self.clone().env("CARGO_TARGET_DIR", &folder), &folder)
    }

    /// Runs `cargo WORDS` for the project's target and profile, and keeps the files that it builds.
    pub fn cargo(&self, words: &str) -> Outcome {
        let (command, rest) = words.split_once(' ').unwrap_or((words, ""));
        self.in_lane(|project, lane| {
            let mut cargo = project.bare_cargo();
            cargo
                .args([command, "--target", &self.target, "--profile", self.profile])
                .args(rest.split_whitespace());
            let built = lane.join(&self.target).join(self.profile.replace("dev", "debug"));
            let artifacts = || {
                fs::read_dir(&built)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .filter(|entry| entry.path().is_file())
            };
            artifacts().for_each(|stale| fs::remove_file(stale.path()).unwrap());
            let outcome = cargo.run();
            fs::create_dir_all(self.output("")).unwrap();
            artifacts()
                .for_each(|file| fs::rename(file.path(), self.output(file.file_name())).unwrap());
            outcome
        })
    }

    pub fn output(&self, file: impl AsRef<Path>) -> PathBuf {
        self.folder.join("out").join(file)
    }

    /// Builds it, and returns the program, under a name that a later build does not replace.
    #[track_caller]
    pub fn build(&self) -> PathBuf {
        self.cargo("build").succeeds();
        let suffix = if self.target.contains("windows") { ".exe" } else { "" };
        let mut names = (1..).map(|number| self.output(format!("{}-{number}{suffix}", self.name)));
        let kept = names.find(|name| !name.exists()).unwrap();
        fs::rename(self.output(format!("{}{suffix}", self.name)), &kept).unwrap();
        kept
    }

    /// Builds it, and returns the path of one file that that makes.
    #[track_caller]
    pub fn build_file(&self, file: &str) -> PathBuf {
        self.cargo("build").succeeds();
        self.output(file)
    }
}

fn portable(path: &Path) -> String {
    path.display().to_string().replace('\\', "/")
}
