//! `recon simulate`: the sinogram of a phantom.

use std::path::PathBuf;

use ndarray::ArrayD;

pub use super::phantom::PhantomOptions;
use super::phantom::Truth;
use super::{BeamOptions, Feedback, StudyOptions};
use crate::error::{Error, Result, ensure};
use crate::io::{self, Outputs, Precision, Scanner};
use crate::projector::System;

/// Options of `recon simulate`.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
pub struct Options {
    /// Where to write the sinogram: .npy, .tif, .png, or for SPECT and PET .hs
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The number type of the file [default: f32]
    #[arg(long, value_enum, ignore_case = true)]
    pub precision: Option<Precision>,
    /// CPU threads; the result does not depend on them [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// What to scan.
    #[command(flatten)]
    pub simulation: PhantomOptions,
    /// How to scan it.
    #[command(flatten)]
    pub geometry: BeamOptions,
    /// For SPECT and PET.
    #[command(flatten)]
    pub study: StudyOptions,
    /// Write no file unless one is named.
    #[arg(skip)]
    #[serde(skip)]
    pub caller_takes_result: bool,
}

/// What `recon simulate` made.
#[derive(Debug, serde::Serialize)]
pub struct Facts {
    /// The sinogram's shape in its file.
    pub shape: Vec<usize>,
    /// The sinogram.
    #[serde(skip)]
    pub sinogram: ArrayD<f64>,
    /// The sum of the counts.
    pub counts: f64,
    /// What the phantom was multiplied by to give those counts.
    pub phantom_scale: f64,
    /// The file that was written.
    #[serde(serialize_with = "super::lossy_paths")]
    pub outputs: Vec<PathBuf>,
}

/// Simulates a scan and writes its sinogram.
pub fn run(options: &Options, feedback: &dyn Feedback) -> Result<Facts> {
    let Some(path) = &options.simulation.phantom else {
        return Err(Error::Usage("say what to scan, such as --phantom shepp.png".into()));
    };
    options.study.validate()?;
    let inputs = options
        .geometry
        .angles
        .as_deref()
        .into_iter()
        .chain(options.simulation.template.as_deref());
    let mut outputs = Outputs::new(inputs.chain([path.as_path()]).chain(options.study.inputs()));
    let formats = if options.simulation.is_study(&options.study) {
        &["hs", "npy", "tif", "tiff"]
    } else {
        ensure!(
            options.output.as_ref().is_none_or(|path| io::extension(path) != "hs"),
            Usage,
            "a .hs output needs a scanner: add --radius MM and --pixel-size MM for SPECT, or --template ecat953.hs for PET"
        );
        io::ARRAY_FORMATS
    };
    let output = match &options.output {
        None if !options.caller_takes_result => {
            Some(outputs.claim_unused(&io::name_after(path, "_sinogram"), formats[0])?)
        }
        named => outputs.claim_if_named(named, formats)?,
    };
    let (scan, Truth { scale, .. }) = super::engine::with_threads(options.threads, || {
        options.simulation.simulate(path, &options.geometry, &options.study, feedback)
    })?;
    let scanner = match &scan.system {
        System::Spect(spect) => Some(Scanner::Spect(spect.camera.clone())),
        System::Pet(pet) => Some(Scanner::Pet(pet.scanner.clone())),
        _ => None,
    };
    let header = output.as_ref().filter(|output| io::extension(output.path()) == "hs").zip(scanner);
    header
        .iter()
        .try_for_each(|(output, scanner)| io::write_scan(output, scanner, scan.counts.view()))?;
    let sinogram = options
        .geometry
        .layout
        .unwrap_or_default()
        .restore(scan.counts, scan.image_shape.len() == 3);
    if let Some(output) = output.as_ref().filter(|_| header.is_none()) {
        io::write_array(output, sinogram.view(), options.precision.unwrap_or(Precision::F32))?;
    }
    Ok(Facts {
        shape: sinogram.shape().to_vec(),
        counts: sinogram.sum(),
        phantom_scale: scale,
        outputs: outputs.paths(),
        sinogram,
    })
}
