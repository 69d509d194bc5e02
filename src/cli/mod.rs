//! The command line: arguments to a job, and its facts to text or JSON.

mod summary;
mod terminal;

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;

use crate::jobs::Devices;
use crate::jobs::{bench, ecm, info, reconstruct, simulate, verify};
use crate::{Error, Result};
use summary::Summary;
use terminal::Terminal;

const EXAMPLES: &str = "Examples:
  recon --phantom shepp.png                  simulate a scan and reconstruct it
  recon sinogram.npy --arc 180 -o image.tif  reconstruct a file";

/// Emission tomography reconstruction by ML-EM, on any GPU or on the CPU
#[derive(Parser)]
#[command(name = "recon", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true, arg_required_else_help = true, max_term_width = 100)]
struct Arguments {
    /// Print one JSON object, and nothing else, to standard output
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    reconstruct: reconstruct::Options,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write the sinogram of a phantom
    Simulate(Box<simulate::Options>),
    /// Check the convergence theorems on the update that really runs
    Verify(Box<verify::Options>),
    /// Fit a statistical model by EM or ECM
    Ecm(Box<ecm::Options>),
    /// Describe a file as it is understood
    Info(info::Options),
    /// Time the GPU against the CPU
    Bench(bench::Options),
    /// List the GPUs
    Devices,
}

/// How the command ends.
#[derive(Clone, Copy)]
enum Status {
    Done = 0,
    Failed = 1,
    WrongUsage = 2,
    /// The image is saved, but it is not as near the maximum as was asked.
    ToleranceNotMet = 3,
    /// What shells give for Ctrl-C.
    Interrupted = 130,
}

/// Runs the command, and returns its exit status: 0 done, 1 failed, 2 wrong usage, 3 short of its
/// tolerance, and 130 interrupted.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(message) => {
            let _ = message.print();
            return message.exit_code() as u8;
        }
    };
    let terminal = Terminal::new();
    let result = run(&arguments, &terminal);
    terminal.clear();
    let status = result.unwrap_or_else(|error| {
        terminal.say("error", &error.to_string());
        if matches!(error, Error::Usage(_)) { Status::WrongUsage } else { Status::Failed }
    });
    (if terminal.was_interrupted() { Status::Interrupted } else { status }) as u8
}

fn run(arguments: &Arguments, terminal: &Terminal) -> Result<Status> {
    let output = Printer { json: arguments.json, terminal };
    match &arguments.command {
        None => output.print(&reconstruct::run(&arguments.reconstruct, terminal)?.facts),
        Some(Command::Simulate(options)) => output.print(&simulate::run(options, terminal)?),
        Some(Command::Verify(options)) => output.print(&verify::run(options, terminal)?),
        Some(Command::Ecm(options)) => output.print(&ecm::run(options, terminal)?),
        Some(Command::Info(options)) => output.print(&info::run(options)?),
        Some(Command::Bench(options)) => output.print(&bench::run(options, terminal)?),
        Some(Command::Devices) => output.print(&Devices::find()),
    }
}

struct Printer<'a> {
    json: bool,
    terminal: &'a Terminal,
}

impl Printer<'_> {
    fn print(&self, facts: &(impl Summary + serde::Serialize)) -> Result<Status> {
        self.terminal.clear();
        let lines = if self.json {
            vec![crate::report::json(facts)?]
        } else {
            facts.lines().iter().map(|line| terminal::printable(line)).collect()
        };
        match writeln!(std::io::stdout(), "{}", lines.join("\n")) {
            // A reader that has seen enough, such as `head`, is not a failure.
            Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
                Err(Error::File(format!("standard output: {cause}")))
            }
            _ => Ok(facts.status()),
        }
    }
}
