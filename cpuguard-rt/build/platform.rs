//! Which of the files in `src/platform` suit the target.

/// Empty if it is unset.
pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

pub struct Platform {
    pub arch: String,
    pub os: &'static str,
    pub cpu: &'static str,
    pub hook: &'static str,
}

impl Platform {
    pub fn of_target() -> Platform {
        let arch = variable("CARGO_CFG_TARGET_ARCH");
        let os = match variable("CARGO_CFG_TARGET_OS").as_str() {
            _ if std::env::var_os("CARGO_CFG_MIRI").is_some() => "none",
            _ if variable("CARGO_CFG_TARGET_VENDOR") == "apple" => "apple",
            // The kernel-only Linux target has no C library.
            "linux" if !variable("CARGO_CFG_TARGET_ENV").is_empty() => "linux",
            "android" => "android",
            "windows" => "windows",
            "freebsd" | "netbsd" | "openbsd" | "dragonfly" | "illumos" | "solaris" => "elf",
            _ => "none",
        };
        let is_64_bit = variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64";
        let cpu = match (arch.as_str(), os) {
            (_, "none") | ("x86", "apple") => "none",
            ("x86", _) => "cpuid",
            _ if !is_64_bit => "none",
            ("x86_64", _) => "cpuid",
            ("aarch64" | "riscv64" | "powerpc64", "linux" | "android") => "hwcap",
            ("aarch64", "apple") => "sysctl",
            ("aarch64", "windows") => "processor-feature",
            _ => "none",
        };
        let hook = match os {
            _ if cpu == "none" => return Platform { arch, os: "none", cpu, hook: "none" },
            "apple" => "macho",
            "windows" => "pe",
            _ if arch == "powerpc64" => "elf-list",
            _ => "elf",
        };
        Platform { arch, os, cpu, hook }
    }

    /// Only where a library can skip its constructors does it need to know whose they are.
    pub fn has_marker(&self) -> bool {
        self.hook != "none" && matches!(self.os, "linux" | "android" | "windows")
    }

    pub fn cfgs(&self) -> Vec<String> {
        let Platform { arch, os, cpu, hook } = self;
        let is_little_endian = variable("CARGO_CFG_TARGET_ENDIAN") == "little";
        let has_assembly =
            *hook != "none" && is_little_endian && (arch == "x86_64" || arch == "aarch64");
        let gate = if has_assembly { arch } else { "plain" };
        let mut cfgs = vec![
            format!("guard_os={os:?}"),
            format!("guard_cpu={cpu:?}"),
            format!("guard_hook={hook:?}"),
            format!("guard_gate={gate:?}"),
        ];
        if self.has_marker() {
            cfgs.push("guard_marker".to_owned());
        }
        cfgs
    }
}
