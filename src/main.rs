//! The `recon` command.

fn main() -> std::process::ExitCode {
    recon::cli::main(std::env::args_os()).into()
}
