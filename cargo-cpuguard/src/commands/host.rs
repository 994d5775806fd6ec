//! `cargo cpuguard host`

use std::path::PathBuf;

use anyhow::Result;
use cpuguard_rt::platform::{ARCH, cpu, os};
use cpuguard_rt::{Arch, Machine, query};
use serde_json::json;

use crate::pasted;
use crate::report::output::{Report, names};

#[derive(clap::Args)]
pub struct Arguments {
    /// Read the output of `lscpu`, `cat /proc/cpuinfo`, `sysctl -a` or `cpuid -r`, or a list of flags (`-`: standard input)
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

/// This machine, as a guard would see it.
pub fn live() -> (Arch, Machine) {
    let mut machine = query::machine(&os::Process::running());
    cpu::identify(&mut machine);
    (ARCH, machine)
}

pub fn run(arguments: Arguments) -> Result<Report> {
    let (arch, machine) = arguments.from.map_or_else(|| Ok(live()), |path| pasted::read(&path))?;
    let table = arch.table();
    let text =
        |bytes: &[u8]| (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned());
    let level = table
        .level_of(machine.present)
        .filter(|_| arch != Arch::X86)
        .map(|level| table.levels.str(level));
    let unknown = table.all() - machine.present - machine.absent - table.invisible;
    let hypervisor =
        machine.hypervisor_name().map(|name| text(name).unwrap_or("unnamed".to_owned()));

    let mut report = Report::default();
    report.json = json!({
        "arch": arch.name(),
        "vendor": text(machine.vendor.bytes()),
        "brand": text(machine.brand.bytes()),
        "hypervisor": hypervisor,
        "level": level,
        "features": names(arch, machine.present),
        "absent": names(arch, machine.absent),
        "disabled": names(arch, machine.disabled),
        "unknown": names(arch, unknown),
    });
    for (label, value) in [
        ("CPU", text(machine.brand.bytes()).or(text(machine.vendor.bytes())).unwrap_or_default()),
        ("architecture", arch.name().to_owned()),
        ("hypervisor", hypervisor.unwrap_or_default()),
        ("level", level.unwrap_or_default().to_owned()),
        ("features", names(arch, machine.present).join(" ")),
        ("off in the OS", names(arch, machine.disabled).join(" ")),
        ("unknown", names(arch, unknown).join(" ")),
    ] {
        if !value.is_empty() {
            report.line(format!("{:15}{value}", format!("{label}:")));
        }
    }
    Ok(report)
}
