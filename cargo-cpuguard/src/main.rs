fn main() -> std::process::ExitCode {
    cargo_cpuguard::cli::run()
}
