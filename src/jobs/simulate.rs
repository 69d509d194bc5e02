//! `recon simulate`: the sinogram of a phantom.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use ndarray::{Array3, ArrayD, Axis};

use super::beam::{BeamOptions, Centre, Size};
use super::scan::{Scan, require_not_negative};
use super::study::Loader;
use super::{Feedback, ScanOptions, StudyOptions, refuse};
use crate::backend::Cpu;
use crate::error::{Error, Result, ensure};
use crate::geometry::{Grid, MAX_SIDE, MAX_VIEWS, ParallelBeam};
use crate::io::Input;
use crate::io::{self, Outputs, Precision, Scanner};
use crate::projector::System;
use crate::{memory, phantom};

/// Options that simulate a scan.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Simulation")]
pub struct PhantomOptions {
    /// Simulate a scan of this picture or .npy volume; shepp.png, rods.png and torso.png are built in
    #[arg(long, value_name = "FILE")]
    pub phantom: Option<Input>,
    /// Scan the phantom as in this SPECT or PET header
    #[arg(long, value_name = "FILE")]
    pub template: Option<PathBuf>,
    /// The expected total of the counts [default: 1e6]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub counts: Option<f64>,
    /// The number of views [default: as many as the picture is wide]
    #[arg(long, value_name = "N")]
    pub views: Option<usize>,
    /// The seed of the noise [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Use the expected counts, without noise
    #[arg(long)]
    pub noise_free: bool,
    /// Add a uniform activity, as a fraction of the phantom's highest
    #[arg(long, value_name = "F", allow_negative_numbers = true)]
    pub floor: Option<f64>,
}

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

pub(super) struct Truth {
    /// The phantom times `scale`, as `[slice, row, column]`: the image whose means the counts have.
    pub image: Array3<f64>,
    pub scale: f64,
}

impl PhantomOptions {
    /// Each option that only a phantom has, and whether it was given.
    pub(super) fn given(&self) -> [(&'static str, bool); 6] {
        [
            ("--template", self.template.is_some()),
            ("--counts", self.counts.is_some()),
            ("--views", self.views.is_some()),
            ("--seed", self.seed.is_some()),
            ("--noise-free", self.noise_free),
            ("--floor", self.floor.is_some()),
        ]
    }

    /// The expected counts and the floor, if every option is in range.
    pub(super) fn validate(&self) -> Result<(f64, f64)> {
        let (counts, floor) = (self.counts.unwrap_or(1e6), self.floor.unwrap_or(0.0));
        ensure!(counts > 0.0 && counts <= 1e15, Usage, "--counts must be above 0 and at most 1e15");
        ensure!((0.0..=1e6).contains(&floor), Usage, "--floor must be from 0 to 1e6");
        ensure!(
            self.views.is_none_or(|views| (1..=MAX_VIEWS).contains(&views)),
            Usage,
            "--views must be from 1 to {MAX_VIEWS}"
        );
        Ok((counts, floor))
    }

    /// Whether the phantom goes in a SPECT camera or a PET scanner.
    pub(super) fn is_study(&self, study: &StudyOptions) -> bool {
        self.template.is_some() || study.radius.is_some()
    }

    pub(super) fn simulate(
        &self,
        path: &Input,
        geometry: &BeamOptions,
        study: &StudyOptions,
        feedback: &dyn Feedback,
    ) -> Result<(Scan, Truth)> {
        let (counts, floor) = self.validate()?;
        ensure!(
            !(self.noise_free && self.seed.is_some()),
            Usage,
            "--seed does not go with --noise-free"
        );
        ensure!(
            !(self.views.is_some() && geometry.angles.is_some()),
            Usage,
            "--views does not go with --angles"
        );
        ensure!(
            geometry.centre != Some(Centre::Auto),
            Usage,
            "--centre auto does not go with --phantom: give the bin to simulate"
        );

        let (mut scan, mut truth) = match self.is_study(study) {
            true => Loader { options: study, geometry, model: &ScanOptions::default(), feedback }
                .stage(path, self)?,
            false => refuse(
                &study.given(),
                "a parallel beam: add --radius MM for SPECT, or --template FILE",
            )
            .and_then(|()| self.stage(path, geometry))?,
        };
        let (peak, columns) = (truth.fold(0.0, |peak: f64, &value| peak.max(value)), truth.dim().2);
        let is_reached = |row: usize, column: usize| match (&scan.system, &scan.study) {
            (System::Parallel(beam), _) => {
                beam.grid.radius_bins(row * columns + column) <= beam.reach_bins()
            }
            (system, study) => {
                study.as_ref().map(|study| study.grid.radius_mm(row, column)) <= system.reach_mm()
            }
        };
        truth
            .indexed_iter_mut()
            .filter(|&((_, row, column), _)| floor > 0.0 && is_reached(row, column))
            .for_each(|(_, value)| *value += floor * peak);

        // In f64 on the CPU, so that a seed gives the same counts whichever backend reconstructs them.
        let mut means =
            scan.system.projector(&Cpu::<f64>::new(), scan.slices())?.project(truth.view())?;
        scan.factors.as_ref().inspect(|&factors| means *= factors);
        let scale = counts / means.sum();
        ensure!(scale.is_normal(), Input, "{}: no ray meets any of its activity", path.display());
        means *= scale;
        scan.background.as_ref().inspect(|&background| means += background);
        if !self.noise_free {
            phantom::draw_counts(&mut means, self.seed.unwrap_or(0));
        }
        scan.counts = means;
        Ok((scan, Truth { image: truth * scale, scale }))
    }

    /// A parallel-beam scan with no counts yet, and the phantom.
    fn stage(&self, path: &Input, geometry: &BeamOptions) -> Result<(Scan, Array3<f64>)> {
        let (truth, is_stack) = load_phantom(path, geometry.size)?;
        let (slices, _, columns) = truth.dim();
        let angles = geometry.angles_deg(self.views.unwrap_or(columns))?;
        let beam = covering_beam(&truth, geometry, angles).map_err(|error| error.in_file(path))?;
        let shape = (beam.angles_deg.len(), slices, beam.bins);
        memory::require(32.0 * (shape.0 * slices * beam.bins) as f64, "the sinogram")?;
        Ok((Scan::of(System::Parallel(beam), Array3::zeros(shape), is_stack), truth))
    }
}

/// A phantom as `[slice, row, column]`, and whether its file had a slice axis.
pub(super) fn load_phantom(path: &Input, size: Option<Size>) -> Result<(Array3<f64>, bool)> {
    let embedded = phantom::EMBEDDED.into_iter().find(|(name, _)| {
        !path.is_in_memory()
            && path.as_path() == Path::new(name)
            && path.symlink_metadata().is_err()
    });
    let array = match embedded {
        Some((_, png)) => io::decode_picture(Cursor::new(png))?,
        None => path.picture()?,
    };
    let is_stack = array.ndim() == 3;
    let mut volume = as_volume(array).map_err(|error| error.in_file(path))?;
    if let Some(Size(shape)) = size {
        ensure!(
            shape.iter().all(|&side| side <= MAX_SIDE),
            Usage,
            "--size: the limit is {MAX_SIDE} pixels a side"
        );
        memory::require(4.0 * 8.0 * (volume.dim().0 * shape[0] * shape[1]) as f64, "the phantom")?;
        volume = phantom::resample(volume.view(), shape);
    }
    Ok((volume, is_stack))
}

fn as_volume(array: ArrayD<f64>) -> Result<Array3<f64>> {
    let shape = array.shape().to_vec();
    ensure!(
        matches!(shape.len(), 2 | 3),
        Input,
        "a phantom has two or three dimensions, but its shape is {shape:?}"
    );
    require_not_negative(&array)?;
    ensure!(array.iter().any(|&value| value > 0.0), Input, "the phantom is zero everywhere");
    let volume = if shape.len() == 2 { array.insert_axis(Axis(0)) } else { array };
    volume.into_dimensionality().map_err(Error::input)
}

/// A detector as wide as the picture, and wider if there is activity in the corners.
fn covering_beam(
    truth: &Array3<f64>,
    geometry: &BeamOptions,
    angles_deg: Vec<f64>,
) -> Result<ParallelBeam> {
    let (_, rows, columns) = truth.dim();
    let grid: Grid = geometry.grid([rows, columns]);
    let active = truth.sum_axis(Axis(0));
    let radius = active
        .iter()
        .enumerate()
        .filter(|&(_, &value)| value > 0.0)
        .map(|(pixel, _)| grid.radius_bins(pixel))
        .fold(0.0, f64::max);
    let width = (rows.max(columns) as f64 * grid.pixel_bins).ceil().max(1.0) as usize;
    let stated_centre = if let Some(Centre::Bin(bin)) = geometry.centre { Some(bin) } else { None };
    let needed = match stated_centre {
        Some(centre) => centre + 0.5 + radius,
        None => 2.0 * radius + f64::from(grid.axis_on_pixel),
    };
    // Bins are added in pairs, which keeps the axis on a bin, or between two.
    let extra = ((needed - width as f64) / 2.0).ceil().clamp(0.0, MAX_SIDE as f64) as usize;
    let beam = geometry.beam(angles_deg, width.saturating_add(2 * extra), grid)?;
    ensure!(
        radius <= beam.reach_bins(),
        Usage,
        "its activity is up to {radius:.1} bins from the axis, so --centre {} leaves some off the detector",
        beam.centre_bin
    );
    Ok(beam)
}
