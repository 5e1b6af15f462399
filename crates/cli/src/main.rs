fn main() -> std::process::ExitCode {
    lcembed_cli::run(std::env::args_os()).into()
}
