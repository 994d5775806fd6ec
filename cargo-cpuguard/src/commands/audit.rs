//! `cargo cpuguard audit`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cpuguard_build::internal::{Exception, Settings};
use serde::Serialize;

use crate::analysis::audit_file::{self, Options};
use crate::analysis::findings::AuditedFile;
use crate::base::Answer;
use crate::project::{self, Purpose};
use crate::release;

#[derive(clap::Args)]
pub struct Arguments {
    /// Executables, shared libraries, .node files or wheels [default: build the package and audit what it makes]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    /// The most that the files may need [default: the manifest's, else each file's record, else its target's]
    #[arg(long, value_name = "FEATURES")]
    baseline: Option<String>,
    /// Let this file of a wheel pass, since Python chooses it by the CPU. Give its path up to the first dot
    #[arg(long, value_name = "FILE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    except: Vec<String>,
    #[command(flatten)]
    project: project::Arguments,
}

#[derive(Serialize)]
pub struct Report {
    #[serde(rename = "passed", serialize_with = "Answer::serialize_is_yes")]
    pub answer: Answer,
    #[serde(serialize_with = "AuditedFile::serialize_all")]
    pub files: Vec<AuditedFile>,
    /// The user's own builds, where they differ from the tool's.
    pub not_audited: Vec<String>,
    #[serde(skip)]
    pub is_detailed: bool,
}

pub fn run(arguments: Arguments) -> Result<Report> {
    let Arguments { files: paths, options, baseline, except, project } = arguments;
    let audit = |path: &Path, mut settings: Settings| {
        settings.exceptions.extend(except.iter().map(|file| Exception {
            file: Some(file.clone()),
            function: None,
            reason: "given with --except".to_owned(),
        }));
        let inputs = release::open_with_libraries(path)?;
        ensure!(!inputs.is_empty(), "{} holds no executable or library", path.display());
        let baseline = baseline.as_deref().map(|text| (text, "--baseline"));
        audit_file::audit(&inputs, baseline, &settings, options)
    };
    let (mut files, mut not_audited) = (Vec::new(), Vec::new());
    if paths.is_empty() {
        let project = project.open()?;
        let work = project.lock(Purpose::Check)?;
        for artifact in project.build(&mut project.cargo(&work, &["build"])?, false)? {
            files.push(audit(&artifact.path, project.settings(Some(&artifact.package))?)?);
            let others = project.differing_builds(&work, &artifact.path);
            not_audited.extend(others.iter().map(|path| path.display().to_string()));
        }
    } else {
        let settings = project.settings()?;
        files = paths.iter().map(|path| audit(path, settings.clone())).collect::<Result<_>>()?;
    }
    Ok(Report {
        answer: AuditedFile::answer(&files),
        files,
        not_audited,
        is_detailed: options.details,
    })
}
