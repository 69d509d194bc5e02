//! Loading a measured scan from a bare array.

use std::path::Path;
use std::sync::Arc;

use ndarray::{Array3, ArrayD};

use super::beam::{BeamOptions, Size};
use super::evidence::{Evidence, leave_out};
use super::study::Study;
use super::{Feedback, refuse, sinogram};
use crate::corrections::bins::Detector;
use crate::error::{Error, Result, ensure, fail};
use crate::geometry::Spacing;
use crate::io::Input;
use crate::projector::{System, UserMatrix};
use crate::tomography::Measurement;

/// Options that say what a scan's numbers mean.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Model")]
pub struct ScanOptions {
    /// Your own system matrix (.mtx or .npz); SCAN is then a vector, or a column for each frame
    #[arg(long, value_name = "FILE")]
    pub matrix: Option<Input>,
    /// Attenuation and efficiency of each bin: mean = factors · projection + background
    #[arg(long, value_name = "FILE")]
    pub factors: Option<Input>,
    /// Expected randoms and scatter in each bin
    #[arg(long, value_name = "FILE")]
    pub background: Option<Input>,
    /// SCAN is transmitted intensity: reconstruct -ln(SCAN / LEVEL)
    #[arg(long, value_name = "LEVEL", allow_negative_numbers = true)]
    pub open_beam: Option<f64>,
    /// SCAN is counts or line integrals, although it looks like transmitted intensity
    #[arg(long)]
    pub emission: bool,
    /// Use every bin, even padding, empty frames, dead or hot columns and wild values
    #[arg(long)]
    pub keep_bins: bool,
    /// Use the angles and the axis as stated, although others fit the data far better
    #[arg(long)]
    pub trust_geometry: bool,
}

/// A scan in memory. Its arrays are `[view, slice, bin]`.
pub(super) struct Scan {
    pub system: System,
    pub counts: Array3<f64>,
    /// Like `background`, it has one slice if that serves for all.
    pub factors: Option<Array3<f64>>,
    pub background: Option<Array3<f64>>,
    /// The shape of the image in files: without a slice axis unless the scan had one.
    pub image_shape: Vec<usize>,
    /// What the user says of a bare stack's slices, in bin widths.
    pub slice_spacing: Option<f64>,
    /// How many bins were found to be no measurements.
    pub faulty_bins: usize,
    /// The shape of the default start, if the body is wider than the detector. One slice may serve for all.
    pub start_weights: Option<Array3<f64>>,
    /// For SPECT and PET.
    pub study: Option<Study>,
}

impl Scan {
    /// Counts with no factors and no background.
    pub fn of(system: System, counts: Array3<f64>, is_stack: bool) -> Self {
        let [rows, columns] = system.image_shape();
        let image_shape =
            [system.image_slices(counts.dim().1), rows, columns][usize::from(!is_stack)..].to_vec();
        Self {
            system,
            counts,
            factors: None,
            background: None,
            image_shape,
            slice_spacing: None,
            faulty_bins: 0,
            start_weights: None,
            study: None,
        }
    }

    /// Roughly the multiply-adds that a projection takes as long as, on the CPU.
    pub fn projection_cost(&self, symmetries: usize) -> f64 {
        let slices = self.slices() as f64;
        self.system.entries() * slices / (slices * symmetries as f64).min(8.0)
            + 10.0 * self.counts.len() as f64
    }

    pub fn measurement(&self) -> Measurement<'_> {
        measurement(&self.counts, &self.factors, &self.background)
    }

    pub fn space_slices(&mut self, spacing: Option<f64>) -> Result<()> {
        let is_bare_stack = matches!(self.system, System::Parallel(_)) && self.slices() > 1;
        ensure!(
            spacing.is_none() || is_bare_stack,
            Usage,
            "--slice-spacing is only for a bare stack of sinograms"
        );
        self.slice_spacing = spacing;
        Ok(())
    }

    /// The voxels' spacing, which this option needs.
    pub fn spacing_for(&self, option: &str) -> Result<Spacing> {
        if let Some(study) = &self.study {
            return Ok(study.grid.spacing());
        }
        let side = match &self.system {
            System::Parallel(beam) => beam.grid.pixel_bins,
            _ if self.image_shape.ends_with(&self.system.image_shape()) => 1.0,
            _ => fail!(
                Usage,
                "{option} needs to know which pixels are neighbours: add --size ROWSxCOLUMNS"
            ),
        };
        Ok(Spacing { slice: self.slice_spacing, row: side, column: side })
    }

    /// What the image is multiplied by when it is written.
    pub fn image_scale(&self) -> f64 {
        self.study.as_ref().map_or(1.0, |study| study.scale)
    }

    pub fn slices(&self) -> usize {
        self.counts.dim().1
    }

    /// Reads an image of this scan, as `[slice, row, column]`. One slice serves for a whole stack.
    pub fn read_image(&self, path: &Input) -> Result<Array3<f64>> {
        if let Some(study) = &self.study {
            let image = study.place_own(path.volume()?).map_err(|error| error.in_file(path))?;
            ensure!(
                image.iter().all(|&value| value >= 0.0),
                Input,
                "{}: it has negative values, or does not cover the image",
                path.display()
            );
            return Ok(image / study.scale);
        }
        let array = path.picture()?;
        let ([rows, columns], slices) = (self.system.image_shape(), self.slices());
        let sides =
            |shape: &[usize]| shape.iter().copied().filter(|&side| side > 1).collect::<Vec<_>>();
        let is_list =
            matches!(self.system, System::Matrix(_)) && sides(array.shape()) == [rows * columns];
        let fits = is_list
            || [sides(&[slices, rows, columns]), sides(&[rows, columns])]
                .contains(&sides(array.shape()));
        ensure!(
            fits,
            Input,
            "{}: its shape is {:?}, but the image's is {:?}",
            path.display(),
            array.shape(),
            self.image_shape
        );
        require_not_negative(&array).map_err(|error| error.in_file(path))?;
        let values = array.iter().copied().cycle().take(slices * rows * columns).collect();
        Array3::from_shape_vec((slices, rows, columns), values).map_err(Error::input)
    }
}

/// Factors or a background of one slice serve for all.
pub(super) fn measurement<'a>(
    counts: &'a Array3<f64>,
    factors: &'a Option<Array3<f64>>,
    background: &'a Option<Array3<f64>>,
) -> Measurement<'a> {
    let [factors, background] = [factors, background]
        .map(|array| array.as_ref().and_then(|array| array.broadcast(counts.dim())));
    Measurement { counts: counts.view(), factors, background }
}

pub(super) fn require_not_negative<D: ndarray::Dimension>(
    array: &ndarray::Array<f64, D>,
) -> Result<()> {
    let lowest = array.fold(0.0, |lowest: f64, &value| lowest.min(value));
    ensure!(lowest >= 0.0, Input, "it holds negative values, down to {lowest:e}");
    Ok(())
}

impl ScanOptions {
    pub(super) fn inputs(&self) -> impl Iterator<Item = &Path> {
        [&self.matrix, &self.factors, &self.background].into_iter().flatten().map(Input::as_path)
    }

    pub(super) fn given(&self) -> [(&'static str, bool); 7] {
        [
            ("--matrix", self.matrix.is_some()),
            ("--factors", self.factors.is_some()),
            ("--background", self.background.is_some()),
            ("--open-beam", self.open_beam.is_some()),
            ("--emission", self.emission),
            ("--keep-bins", self.keep_bins),
            ("--trust-geometry", self.trust_geometry),
        ]
    }

    pub(super) fn load(
        &self,
        path: &Input,
        geometry: &BeamOptions,
        feedback: &dyn Feedback,
    ) -> Result<Scan> {
        ensure!(
            !(self.emission && self.open_beam.is_some()),
            Usage,
            "--emission does not go with --open-beam"
        );
        if self.matrix.is_some() {
            refuse(&geometry.given(), "--matrix")?;
        }
        let standardise = |array| match self.matrix {
            Some(_) => as_frames(array),
            None => geometry.layout.unwrap_or_default().standardise(array),
        };
        let array = path.array()?;
        let has_slice_axis = array.ndim() == 3;
        let mut counts = standardise(array)
            .and_then(|counts| self.take_logarithm(counts))
            .map_err(|error| error.in_file(path))?;
        let companion = |path: &Input| {
            let array = path.array()?;
            let shape = array.shape().to_vec();
            let fitted =
                require_not_negative(&array).and_then(|()| standardise(array)).and_then(|array| {
                    let (views, slices, bins) = counts.dim();
                    ensure!(
                        [(views, slices, bins), (views, 1, bins)].contains(&array.dim()),
                        Input,
                        "its shape, {shape:?}, is not that of the scan or of one of its slices"
                    );
                    Ok(array)
                });
            fitted.map_err(|error| error.in_file(path))
        };
        let mut factors = self.factors.as_ref().map(companion).transpose()?;
        let background = self.background.as_ref().map(companion).transpose()?;
        if let Some((factors, path)) = factors.as_ref().zip(self.factors.as_ref()) {
            ensure!(
                factors.iter().any(|&factor| factor > 0.0),
                Input,
                "{}: every factor is 0, so nothing is measured",
                path.display()
            );
        }

        let (views, slices, _) = counts.dim();
        let scan = measurement(&counts, &factors, &background);
        let mut start_weights = None;
        let (system, mut image_shape, faults) = match &self.matrix {
            Some(matrix) => {
                let (system, shape) = load_matrix(matrix, views, geometry.size)?;
                let evidence =
                    Evidence { scan, detector: Detector::default(), options: self, feedback };
                (system, shape, evidence.faults(None))
            }
            None => {
                ensure!(
                    geometry.arc.is_some() || geometry.angles.is_some(),
                    Usage,
                    "{}: an array does not say what angles its views have: add --arc 180 (usual for PET and CT), --arc 360 (SPECT), or --angles FILE",
                    path.display()
                );
                let angles = geometry.angles_deg(views)?;
                let (beam, findings) = sinogram::examine(scan, angles, geometry, self, feedback)
                    .map_err(|error| error.in_file(path))?;
                let shape = vec![beam.grid.rows, beam.grid.columns];
                if beam.reach_bins() > beam.field_bins() {
                    start_weights = findings
                        .outline
                        .map(|outline| outline.weights([shape[0], shape[1]], beam.grid.pixel_bins));
                }
                (System::Parallel(beam), shape, findings.faults)
            }
        };
        if has_slice_axis || slices > 1 {
            image_shape.insert(0, slices);
        }
        let faulty_bins = leave_out(faults.as_ref(), &mut counts, &mut factors, feedback);
        Ok(Scan {
            factors,
            background,
            image_shape,
            faulty_bins,
            start_weights,
            ..Scan::of(system, counts, true)
        })
    }

    fn take_logarithm(&self, intensities: Array3<f64>) -> Result<Array3<f64>> {
        let Some(level) = self.open_beam else { return Ok(intensities) };
        ensure!(level > 0.0 && level.is_finite(), Usage, "--open-beam must be positive");
        ensure!(
            intensities.iter().all(|&value| value > 0.0),
            Input,
            "--open-beam needs positive intensities, and some are not"
        );
        Ok(intensities.mapv_into(|value| level.ln() - value.ln()))
    }
}

/// Counts for a user's matrix, as `[row, frame, 1]`.
fn as_frames(array: ArrayD<f64>) -> Result<Array3<f64>> {
    let shape = match *array.shape() {
        [rows] | [1, rows] => [rows, 1, 1],
        [rows, frames] => [rows, frames, 1],
        _ => fail!(
            Input,
            "with --matrix it must be a vector, or a column for each frame, but its shape is {:?}",
            array.shape()
        ),
    };
    Ok(array.to_shape(shape).map_err(Error::input)?.into_owned())
}

fn load_matrix(path: &Input, rows: usize, size: Option<Size>) -> Result<(System, Vec<usize>)> {
    let matrix = path.matrix(rows)?;
    let (shape, file_shape) = match size {
        Some(Size(shape)) => (shape, shape.to_vec()),
        None => ([1, matrix.cols()], vec![matrix.cols()]),
    };
    let matrix = UserMatrix::new(matrix, shape).map_err(|error| error.in_file(path))?;
    Ok((System::Matrix(Arc::new(matrix)), file_shape))
}
