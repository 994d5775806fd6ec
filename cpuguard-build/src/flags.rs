//! Reads the CPU flags among rustc's arguments.

#[derive(Debug, Default, PartialEq)]
pub struct ParsedFlags {
    /// The last `-Ctarget-cpu`.
    pub cpu: String,
    /// Each entry of each `-Ctarget-feature`, in order, and whether it turns its feature on.
    pub features: Vec<(bool, String)>,
    /// The arguments that are neither.
    pub others: Vec<String>,
}

impl ParsedFlags {
    pub fn parse(arguments: &[String]) -> ParsedFlags {
        let mut flags = ParsedFlags::default();
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            let value = matches!(argument, "-C" | "--codegen").then(|| arguments.next()).flatten();
            let option =
                value.or(argument.strip_prefix("-C")).or(argument.strip_prefix("--codegen="));
            match option.and_then(|option| option.split_once('=')) {
                Some(("target-cpu" | "target_cpu", cpu)) => flags.cpu = cpu.to_owned(),
                Some(("target-feature" | "target_feature", list)) => {
                    flags.features.extend(list.split(',').filter_map(|entry| {
                        let name = entry.strip_prefix(['+', '-'])?;
                        Some((entry.starts_with('+'), name.to_owned()))
                    }));
                }
                _ => flags.others.extend([argument].into_iter().chain(value).map(str::to_owned)),
            }
        }
        flags
    }

    pub fn is_empty(&self) -> bool {
        self.cpu.is_empty() && self.features.is_empty()
    }
}

#[test]
fn every_spelling_of_a_flag_is_read() {
    let arguments = "-Ctarget-cpu=native -C target_feature=+avx2,-fma, -Dwarnings --codegen \
        target-cpu=znver3 --codegen=target-feature=+adx -Clink-arg=target-cpu=no";
    let flags = ParsedFlags::parse(&arguments.split(' ').map(str::to_owned).collect::<Vec<_>>());
    let features =
        [(true, "avx2"), (false, "fma"), (true, "adx")].map(|(on, name)| (on, name.into()));
    assert_eq!(
        flags,
        ParsedFlags {
            cpu: "znver3".into(),
            features: features.into(),
            others: vec!["-Dwarnings".into(), "-Clink-arg=target-cpu=no".into()]
        }
    );
}
