//! A SPECT study, from its acquisition and the options.

use std::sync::Arc;

use ndarray::{Array3, s};

use super::{Loader, Study, plus, times, windows};
use crate::error::{Result, fail};
use crate::geometry::{FWHM_PER_SIGMA, SpectCamera};
use crate::io::{Acquisition, Scanner};
use crate::jobs::refuse;
use crate::jobs::scan::Scan;
use crate::projector::{Spect, System};
use crate::report::three_digits;
use crate::tomography::active_area;

impl Loader<'_> {
    pub(super) fn spect(&self, mut acquisition: Acquisition, is_measured: bool) -> Result<Scan> {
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
}
