//! Reads a machine from what people paste into bug reports.

pub(crate) mod cpu_name;
pub mod cpuid;
mod fields;
mod flags;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cpuguard_rt::machine::Label;
use cpuguard_rt::machine::{apple, x86};
use cpuguard_rt::{Arch, Machine};

use fields::Field;

/// Twenty times the `cpuid -r` of 512 CPUs.
const LARGEST_TEXT: u64 = 64 << 20;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<(Arch, Machine)> {
    let context = || format!("cannot read a CPU from {}", path.display());
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path).with_context(context)?),
    };
    let mut bytes = Vec::new();
    source.take(LARGEST_TEXT + 1).read_to_end(&mut bytes).with_context(context)?;
    ensure!(bytes.len() as u64 <= LARGEST_TEXT, "{} is over the limit of 64 MiB", path.display());
    parse(&encoding_rs::UTF_8.decode(&bytes).0).with_context(context)
}

pub fn parse(text: &str) -> Result<(Arch, Machine)> {
    if let Some(dump) = cpuid::Dump::parse(text) {
        return dump.machine();
    }
    let fields = fields::parse(text);
    let (arch, mut machine) = match apple_silicon(&fields) {
        Some(machine) => (Arch::Aarch64, machine),
        None => flags::machine(&fields, !text.ends_with(['\n', '`']))?,
    };
    identify(&fields, &mut machine);
    Ok((arch, machine))
}

fn apple_silicon(fields: &[Field]) -> Option<Machine> {
    let sysctl = |key: &[u8]| {
        let key = key.strip_suffix(b"\0").unwrap_or(key);
        fields.iter().find(|field| field.label.as_bytes() == key)?.lines[0].parse::<u64>().ok()
    };
    let is_arm = sysctl(b"hw.optional.arm64") == Some(1)
        || fields
            .iter()
            .any(|field| field.label.starts_with("hw.optional.arm.") && field.lines[0] == "1");
    is_arm.then(|| apple::aarch64(sysctl, apple::APPLE_M1))
}

/// Labels may be translated, so values are recognised by their look too.
fn identify(fields: &[Field], machine: &mut Machine) {
    let find = |wanted: &dyn Fn(&str, &str) -> bool| {
        let found = fields.iter().find(|field| wanted(&field.label.to_lowercase(), field.lines[0]));
        found.map_or(&b""[..], |field| field.lines[0].as_bytes())
    };
    let vendors = ["GenuineIntel", "AuthenticAMD", "CentaurHauls", "HygonGenuine", "Shanghai"];
    machine.vendor = Label::new(find(&|_, value| vendors.contains(&value)));
    machine.brand = Label::new(find(&|label, value| {
        matches!(label, "model name" | "machdep.cpu.brand_string")
            || ["Intel(R)", "AMD "]
                .iter()
                .any(|maker| value.contains(maker) && !label.contains("vendor"))
    }));
    if let Some(name) = &mut machine.hypervisor {
        *name =
            Label::new(find(&|_, value| ["KVM", "VMware", "Microsoft", "Xen"].contains(&value)));
    }
    machine.translator = x86::translator(machine);
}
