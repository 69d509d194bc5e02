//! Times one job through the Rust library, for `wide.py`: the function's name, then its options.

use std::time::Instant;

use recon::jobs::{Silent, ecm, info, reconstruct, simulate, verify};

fn options<T: clap::Args>() -> T {
    let command = T::augment_args(clap::Command::new("job"));
    T::from_arg_matches(&command.get_matches_from(std::env::args_os().skip(1)))
        .unwrap_or_else(|error| error.exit())
}

fn main() -> recon::Result<()> {
    let started = Instant::now();
    match std::env::args().nth(1).as_deref() {
        Some("simulate") => simulate::run(&options(), &Silent).map(drop),
        Some("verify") => verify::run(&options(), &Silent).map(drop),
        Some("ecm") => ecm::run(&options(), &Silent).map(drop),
        Some("info") => info::run(&options()).map(drop),
        _ => reconstruct::run(&options(), &Silent).map(drop),
    }?;
    println!("{{\"seconds\": {}}}", started.elapsed().as_secs_f64());
    Ok(())
}
