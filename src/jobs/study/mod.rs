//! SPECT and PET studies: scans whose geometry comes from their header.

mod attenuation;
mod options;
mod simulate;
mod windows;

use std::path::Path;
use std::sync::Arc;

use ndarray::{Array3, Axis, s};

pub use options::StudyOptions;

use super::scan::Scan;
use super::{BeamOptions, Feedback, ScanOptions, Size, refuse};
use crate::backend::Cpu;
use crate::error::{Result, ensure, fail};
use crate::geometry::{FWHM_PER_SIGMA, PetScanner, SpectCamera, VoxelGrid};
use crate::io::Input;
use crate::io::{self, Acquisition, Scanner, Source, Volume};
use crate::projector::{Pet, Spect, System};
use crate::report::three_digits;
use crate::tomography::active_area;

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
            attenuation::centre_as_stir_means(&mut volume);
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
        ensure!(
            array.iter().all(|&value| value >= 0.0),
            Input,
            "{}: it holds negative values",
            path.display()
        );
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

    fn spect(&self, mut acquisition: Acquisition, is_measured: bool) -> Result<Scan> {
        let (options, scanner) = (self.options, acquisition.scanner.clone());
        let Scanner::Spect(camera) = &scanner else { unreachable!("the caller has looked") };
        refuse(&options.pet_given(), "SPECT")?;
        refuse(
            &[(
                "--ignore-orientation",
                options.ignore_orientation && is_measured && acquisition.source.is_none(),
            )],
            "Interfile",
        )?;
        refuse(
            &[
                ("--size", is_measured && self.geometry.size.is_some()),
                ("--pixel-size", is_measured && self.geometry.pixel_size.is_some()),
            ],
            "SPECT, whose image has the detector's grid",
        )?;
        let mut study = Study::new(camera.grid(), false);
        study.grid.origin_mm += nalgebra::Vector3::from(acquisition.axis_mm);
        let blur = options.blur()?;
        study.facts.fwhm_at_10_cm = blur.map(|blur| FWHM_PER_SIGMA * blur.sigma_mm(100.0));
        study.facts.fwhm_at_10_cm.inspect(|&fwhm| {
            self.feedback
                .remark(&format!("the blur has a FWHM of {} mm at 10 cm", three_digits(fwhm)))
        });

        let shape = [camera.views.len(), camera.rows, camera.bins];
        let (mut factors, mut background) = (
            self.companion(&self.model.factors, &scanner, &shape)?,
            self.companion(&self.model.background, &scanner, &shape)?,
        );
        let window = if acquisition.counts.is_empty() { 0 } else { self.photopeak(&acquisition)? };
        if let Some(scatter) = self.scatter(&acquisition, window)? {
            study.facts.scatter_fraction =
                Some(scatter.sum() / acquisition.counts[window].sum().max(f64::MIN_POSITIVE));
            background = plus(background, scatter);
        }
        let counts =
            if is_measured { acquisition.counts.swap_remove(window) } else { Array3::zeros(shape) };
        let [rows, bins] = active_area(&counts);
        // The image ends where the detector does, as it would with no padding.
        let camera = SpectCamera {
            padding: bins.start.min(camera.bins - bins.end),
            padded_rows: [rows.start, camera.rows - rows.end],
            ..camera.clone()
        };
        if (rows.len(), bins.len()) != (camera.rows, camera.bins) {
            self.feedback.remark(&format!("only {} rows and {} bins of the frames have counts, so the others are taken as padding", rows.len(), bins.len()));
            let mut live = Array3::zeros(shape);
            live.slice_mut(s![.., rows, bins]).fill(1.0);
            factors = times(factors, live);
        }

        let durations = options
            .frame_duration
            .map(|seconds| vec![seconds; shape[0]])
            .or(acquisition.durations_s);
        let mean_duration =
            durations.as_ref().map(|durations| durations.iter().sum::<f64>() / shape[0] as f64);
        if let Some((durations, mean)) = durations
            .zip(mean_duration)
            .filter(|(durations, _)| durations.iter().any(|&own| own != durations[0]))
        {
            factors =
                times(factors, Array3::from_shape_fn(shape, |(view, _, _)| durations[view] / mean));
        }
        if let Some(sensitivity) = options.calibration {
            let Some(seconds) = mean_duration else {
                fail!(
                    Usage,
                    "--calibration needs the time of each view, which it does not give: add --frame-duration SECONDS"
                )
            };
            (study.scale, study.facts.unit) =
                (1e6 / (seconds * sensitivity * study.grid.voxel_mm.product() / 1000.0), "Bq/mL");
        }
        study.facts.window = is_measured.then_some(window + 1);
        study.source = acquisition.source;
        study.source.iter_mut().for_each(|source| source.keep_window(window));

        let system = |blur, attenuation_per_cm| {
            System::Spect(Arc::new(Spect { camera: camera.clone(), blur, attenuation_per_cm }))
        };
        let mut scan = Scan { factors, background, ..Scan::of(system(None, None), counts, true) };
        let energy = options.energy.or(windows::energy_kev(&acquisition.windows[window]));
        study.attenuation = self.attenuation(&scan, &study, energy)?;
        scan.system = system(blur, study.attenuation.clone());
        Ok(Scan { study: Some(study), ..scan })
    }

    fn pet(&self, scanner: PetScanner, mut acquisition: Acquisition) -> Result<Scan> {
        let (options, geometry, like) = (self.options, self.geometry, &acquisition.scanner);
        refuse(
            &[
                &options.spect_given()[..],
                &[
                    ("--arc", geometry.arc.is_some()),
                    ("--start-angle", geometry.start_angle.is_some()),
                ],
            ]
            .concat(),
            "PET",
        )?;
        ensure!(options.psf_fwhm.len() <= 1, Usage, "for PET, --psf-fwhm takes one number");
        ensure!(
            geometry.size.is_none_or(|Size([rows, columns])| rows == columns),
            Usage,
            "for PET, --size takes one number"
        );
        let mut study = Study::new(
            scanner.grid(geometry.size.map(|size| size.0[0]), geometry.pixel_size)?,
            true,
        );
        let shape = [scanner.views, scanner.sinograms(), scanner.bins];
        crate::memory::require(8.0 * shape.iter().product::<usize>() as f64, "the sinograms")?;
        let counts = acquisition.counts.pop().unwrap_or_else(|| Array3::zeros(shape));

        let mut factors = self.companion(&self.model.factors, like, &shape)?;
        if let Some(normalisation) = self.companion(&options.normalisation, like, &shape)? {
            // STIR marks a gap with 0, or with a number so large that it stands for infinity.
            factors = times(
                factors,
                normalisation
                    .mapv_into(|value| if value > 0.0 && value < 1e19 { 1.0 / value } else { 0.0 }),
            );
        }
        let grid = study.grid;
        let system = |resolution_fwhm_mm| {
            System::Pet(Arc::new(Pet { scanner: scanner.clone(), grid, resolution_fwhm_mm }))
        };
        let mut scan = Scan {
            factors,
            background: self.companion(&self.model.background, like, &shape)?,
            ..Scan::of(system(None), counts, true)
        };
        study.attenuation = self.attenuation(&scan, &study, Some(511.0))?;
        if let Some(map) = &study.attenuation {
            let mut paths =
                scan.system.projector(&Cpu::<f32>::new(), shape[1])?.project(map.view())?;
            paths.par_mapv_inplace(|path| (-0.1 * path).exp());
            scan.factors = times(scan.factors, paths);
        }
        if let Some(additive) = self.companion(&options.additive, like, &shape)? {
            scan.background = plus(
                scan.background,
                scan.factors.iter().fold(additive, |additive, factors| additive * factors),
            );
        }
        ensure!(
            scan.factors
                .as_ref()
                .is_none_or(|factors| factors.axis_iter(Axis(0)).any(|view| view.sum() > 0.0)),
            Input,
            "every factor is 0, so nothing is measured"
        );
        Ok(Scan { system: system(options.psf_fwhm.first().copied()), study: Some(study), ..scan })
    }
}
