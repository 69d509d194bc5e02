//! SPECT and PET studies: scans whose geometry comes from their header.

mod attenuation;
mod map;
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
use crate::geometry::{PatientAxes, VoxelGrid};
use crate::io::{self, Acquisition, Coordinates, Corrected, Input, Scanner, Source, Volume};
use crate::report::tidy;

/// What a study has beyond its counts.
pub(super) struct Study {
    pub is_pet: bool,
    pub grid: VoxelGrid,
    /// How the grid's axes lie in the patient, if the scan fixes that.
    pub patient_axes: Option<PatientAxes>,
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
    fn new(grid: VoxelGrid, acquisition: &Acquisition) -> Self {
        let is_pet = matches!(acquisition.scanner, Scanner::Pet(_));
        let unit = if is_pet { "counts per mm" } else { "counts per view" };
        Self {
            is_pet,
            grid,
            patient_axes: acquisition.patient_axes,
            attenuation: None,
            scale: 1.0,
            source: None,
            facts: StudyFacts { unit, voxel_mm: grid.voxel_mm.into(), ..StudyFacts::default() },
        }
    }

    /// An image on this grid: by its coordinates, with NaN where it does not reach, or else as it is.
    pub fn place(&self, volume: Volume, shift_mm: [f64; 3]) -> Result<Array3<f64>> {
        let mut placement = volume.placement_in(&self.grid, self.patient_axes, self.is_pet);
        if placement.is_none() {
            ensure!(
                volume.is_shaped_as(&self.grid),
                Input,
                "it has no coordinates, so it must match the image exactly: {:?} voxels of {:?} mm",
                self.grid.shape,
                self.facts.voxel_mm.map(tidy)
            );
            placement = (shift_mm != [0.0; 3]).then(|| self.grid.placement());
        }
        let Some(mut placement) = placement else { return Ok(volume.values) };
        placement.origin_mm += nalgebra::Vector3::from(shift_mm);
        Ok(placement.resample(&volume.values, &self.grid))
    }

    /// As [`Self::place`], for an image of this very scan. One that we wrote on a grid like this is
    /// taken voxel for voxel, wherever the release that wrote it put the scan.
    pub fn place_own(&self, volume: Volume) -> Result<Array3<f64>> {
        let is_ours = matches!(volume.coordinates, Coordinates::Ours | Coordinates::Stir);
        let stored = (is_ours && volume.is_shaped_as(&self.grid)).then(|| volume.values.clone());
        let placed = self.place(volume, [0.0; 3])?;
        Ok(stored.filter(|_| placed.iter().any(|value| value.is_nan())).unwrap_or(placed))
    }
}

/// Everything that loading a study consults.
pub(super) struct Loader<'a> {
    pub options: &'a StudyOptions,
    pub geometry: &'a BeamOptions,
    pub model: &'a ScanOptions,
    pub feedback: &'a dyn Feedback,
}

/// How an array that goes with the counts enters their mean.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Factor,
    Term,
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
            !["--arc", "--start-angle", "--pixel-size", "--centre"].contains(&option.0)
        };
        refuse(
            &Vec::from_iter(self.geometry.given().iter().filter(is_foreign).chain(&bare).copied()),
            "SPECT or PET",
        )?;
        if is_measured {
            let is_pet = matches!(acquisition.scanner, Scanner::Pet(_));
            self.refuse_second_corrections(acquisition.corrected, is_pet)?;
        }
        acquisition.remarks.iter().for_each(|remark| self.feedback.remark(remark));
        match acquisition.scanner.clone() {
            Scanner::Spect(_) => self.spect(acquisition, is_measured),
            Scanner::Pet(scanner) => self.pet(scanner, acquisition),
        }
    }

    /// Fails if an option would correct what the file says has been corrected.
    fn refuse_second_corrections(&self, corrected: Corrected, is_pet: bool) -> Result<()> {
        let options = self.options;
        let has_background = self.model.background.is_some() || options.additive.is_some();
        // SPECT has no randoms, so its background can only be scatter.
        let has_no_background = corrected.scatter && (corrected.randoms || !is_pet);
        for (what, option, is_twice) in [
            (
                "attenuation",
                "--mu or --ct (--trust-mu overrules this)",
                corrected.attenuation && options.map().is_some() && !options.trust_mu,
            ),
            ("scatter", "--scatter", corrected.scatter && options.wants_scatter()),
            ("its background", "--background or --additive", has_no_background && has_background),
            (
                "the detectors' efficiencies",
                "--normalisation",
                corrected.normalisation && options.normalisation.is_some(),
            ),
        ] {
            ensure!(
                !is_twice,
                Input,
                "its header says that it is already corrected for {what}, which would be done twice: leave out {option}"
            );
        }
        Ok(())
    }

    /// An array that goes with the counts, from a scan of the same geometry or from a bare array.
    fn companion(
        &self,
        path: &Option<Input>,
        scanner: &Scanner,
        shape: &[usize],
        role: Role,
    ) -> Result<Option<Array3<f64>>> {
        let Some(path) = path else { return Ok(None) };
        let array = match path.format() {
            Some(_) => {
                let mut other = self.like(path, scanner)?;
                ensure!(
                    !(role == Role::Factor && other.corrected.attenuation)
                        || self.options.map().is_none()
                        || self.options.trust_mu,
                    Input,
                    "{}: its header says that it already holds the attenuation, and a map would apply that twice: leave out one of them (--trust-mu overrules this)",
                    path.display()
                );
                other.counts.swap_remove(0)
            }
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
