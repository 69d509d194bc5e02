//! From a phantom to its simulated scan, for every command that takes `--phantom`.

use std::io::Cursor;
use std::path::PathBuf;

use ndarray::{Array3, ArrayD, Axis};

use super::beam::{BeamOptions, Centre, Size};
use super::scan::{Scan, require_not_negative};
use super::study::Loader;
use super::{Feedback, ScanOptions, StudyOptions, refuse};
use crate::backend::Cpu;
use crate::error::{Error, Result, ensure, fail};
use crate::geometry::{Grid, MAX_SIDE, MAX_VIEWS, ParallelBeam};
use crate::io::{self, Input};
use crate::projector::System;
use crate::{memory, phantom};

/// Options that simulate a scan.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Simulation")]
pub struct PhantomOptions {
    /// Simulate a scan of this picture or .npy volume; shepp.png, rods.png and torso.png are built in
    #[arg(long, value_name = "FILE")]
    pub phantom: Option<Input>,
    /// Scan the phantom as in this SPECT or PET header; ecat953.hs is built in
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
    let array = match phantom::built_in(path, &phantom::EMBEDDED) {
        _ if path.is_in_memory() || path.exists() => path.picture()?,
        Some(png) => io::decode_picture(Cursor::new(png))?,
        None => fail!(
            File,
            "{}: there is no such file; shepp.png, rods.png and torso.png are built in",
            path.display()
        ),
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
