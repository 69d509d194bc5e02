//! SPECT and PET studies: scans whose geometry comes from their header.

mod attenuation;
mod options;
mod pet;
mod simulate;
mod spect;
mod windows;

use std::path::Path;

use ndarray::Array3;

pub use options::StudyOptions;

use super::scan::{Scan, require_not_negative};
use super::{BeamOptions, Feedback, ScanOptions, refuse};
use crate::error::{Result, ensure};
use crate::geometry::VoxelGrid;
use crate::io::{self, Acquisition, Input, Scanner, Source, Volume};

/// What a study has beyond its counts.
pub(super) struct Study {
    pub is_pet: bool,
    pub grid: VoxelGrid,
    /// μ on that grid, in 1/cm.
    pub attenuation: Option<Array3<f64>>,
    /// What the image is multiplied by when it is written.
    pub scale: f64,
    pub source: Option<Source>,
    pub facts: StudyFacts,
}

/// How a study was modelled.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct StudyFacts {
    /// Of the image.
    pub unit: &'static str,
    /// Along columns, rows and slices.
    pub voxel_mm: [f64; 3],
    /// The energy window that was reconstructed, counting from 1.
    pub window: Option<usize>,
    /// The blur at a depth of 10 cm.
    pub fwhm_at_10_cm: Option<f64>,
    /// The share of the counts that the scatter estimate accounts for.
    pub scatter_fraction: Option<f64>,
}

impl Study {
    fn new(grid: VoxelGrid, is_pet: bool) -> Self {
        let unit = if is_pet { "counts per mm" } else { "counts per view" };
        Self {
            is_pet,
            grid,
            attenuation: None,
            scale: 1.0,
            source: None,
            facts: StudyFacts { unit, voxel_mm: grid.voxel_mm.into(), ..StudyFacts::default() },
        }
    }

    /// Three slices and a projection of an image.
    pub fn views(&self, image: &Array3<f64>) -> Result<image::RgbImage> {
        crate::report::views(image, &self.grid, self.attenuation.as_ref(), self.source.is_some())
    }

    /// An image on this grid: by its coordinates, with NaN where it does not reach, or else as it is.
    pub fn place(&self, mut volume: Volume, file: &Input) -> Result<Array3<f64>> {
        if !self.is_pet && file.format() == Some(io::Format::Interfile) {
            centre_as_stir_means(&mut volume);
        }
        if let Some(placement) = volume.placement {
            return Ok(placement.resample(&volume.values, &self.grid));
        }
        let (shape, voxel_mm) = (self.grid.shape, self.facts.voxel_mm);
        let is_alike = volume.voxel_mm.is_none_or(|own| {
            own.iter().zip(voxel_mm).all(|(own, ours)| (own / ours - 1.0).abs() < 1e-3)
        });
        ensure!(
            volume.values.shape() == shape && is_alike,
            Input,
            "it has no coordinates, so it must match the image exactly: {shape:?} voxels of {voxel_mm:?} mm"
        );
        Ok(volume.values)
    }
}

/// For an even size STIR writes a first offset of −N·Δ/2, although its SPECT projector centres the grid.
fn centre_as_stir_means(volume: &mut Volume) {
    let Some(placement) = &mut volume.placement else { return };
    for axis in 0..2 {
        let (side, step) = (volume.values.shape()[2 - axis], placement.steps_mm[(axis, axis)]);
        if side.is_multiple_of(2)
            && (placement.origin_mm[axis] / step + 0.5 * side as f64).abs() < 0.01
        {
            placement.origin_mm[axis] += 0.5 * step;
        }
    }
}

/// Everything that loading a study consults.
pub(super) struct Loader<'a> {
    pub options: &'a StudyOptions,
    pub geometry: &'a BeamOptions,
    pub model: &'a ScanOptions,
    pub feedback: &'a dyn Feedback,
}

/// Multiplies, where nothing stands for 1.
fn times(factors: Option<Array3<f64>>, more: Array3<f64>) -> Option<Array3<f64>> {
    Some(factors.into_iter().fold(more, |more, factors| more * factors))
}

/// Adds, where nothing stands for 0.
fn plus(background: Option<Array3<f64>>, more: Array3<f64>) -> Option<Array3<f64>> {
    Some(background.into_iter().fold(more, |more, background| more + background))
}

impl Loader<'_> {
    pub fn load(&self, path: &Path) -> Result<Scan> {
        let acquisition = self.read(path, true)?;
        self.scan(acquisition, true).map_err(|error| error.in_file(path))
    }

    fn read(&self, path: &Path, with_counts: bool) -> Result<Acquisition> {
        io::read_acquisition(path, &self.options.stated(self.geometry)?, with_counts)
    }

    /// A scan with no counts yet is one to be simulated.
    fn scan(&self, acquisition: Acquisition, is_measured: bool) -> Result<Scan> {
        let bare = [
            ("--matrix", self.model.matrix.is_some()),
            ("--open-beam", self.model.open_beam.is_some()),
            ("--emission", self.model.emission),
        ];
        let is_foreign = |option: &&(&str, bool)| {
            !["--arc", "--start-angle", "--pixel-size"].contains(&option.0)
        };
        refuse(
            &Vec::from_iter(self.geometry.given().iter().filter(is_foreign).chain(&bare).copied()),
            "SPECT or PET",
        )?;
        acquisition.remarks.iter().for_each(|remark| self.feedback.remark(remark));
        match acquisition.scanner.clone() {
            Scanner::Spect(_) => self.spect(acquisition, is_measured),
            Scanner::Pet(scanner) => self.pet(scanner, acquisition),
        }
    }

    /// An array that goes with the counts, from a scan of the same geometry or from a bare array.
    fn companion(
        &self,
        path: &Option<Input>,
        scanner: &Scanner,
        shape: &[usize],
    ) -> Result<Option<Array3<f64>>> {
        let Some(path) = path else { return Ok(None) };
        let array = match path.format() {
            Some(_) => self.like(path, scanner)?.counts.swap_remove(0),
            None => path.volume()?.values,
        };
        ensure!(
            array.shape() == shape,
            Input,
            "{}: its shape is {:?}, but the scan's is {shape:?}",
            path.display(),
            array.shape()
        );
        require_not_negative(&array).map_err(|error| error.in_file(path))?;
        Ok(Some(array))
    }

    /// Reads another scan of one window, which must have this geometry.
    fn like(&self, path: &Path, scanner: &Scanner) -> Result<Acquisition> {
        let other = self.read(path, true)?;
        ensure!(
            other.counts.len() == 1,
            Input,
            "{}: it has several energy windows",
            path.display()
        );
        ensure!(
            other.scanner.matches(scanner),
            Input,
            "{}: its geometry differs from the scan's, as `recon info` shows",
            path.display()
        );
        Ok(other)
    }
}
