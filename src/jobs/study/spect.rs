//! A SPECT study, from its acquisition and the options.

use std::sync::Arc;

use ndarray::Array3;

use super::{Loader, Role, Study, plus, times, windows};
use crate::corrections::bins::Detector;
use crate::corrections::truncation;
use crate::error::{Result, ensure, fail};
use crate::geometry::{Blur, FWHM_PER_SIGMA, SpectCamera, SpectView};
use crate::io::{Acquisition, Scanner};
use crate::jobs::evidence::{Evidence, Findings, OtherAngles, leave_out};
use crate::jobs::scan::{Scan, measurement};
use crate::jobs::{Centre, Size, refuse};
use crate::projector::{Spect, System};
use crate::report::three_digits;
use crate::tomography::Measurement;

impl Loader<'_> {
    pub(super) fn spect(&self, mut acquisition: Acquisition, is_measured: bool) -> Result<Scan> {
        let options = self.options;
        let mut camera = self.camera_of(&acquisition, is_measured)?;
        let mut study = Study::new(camera.grid(), &acquisition);
        study.grid.origin_mm += nalgebra::Vector3::from(acquisition.axis_mm);
        let blur = options.blur()?;
        if let Some(blur) = blur {
            let fwhm = FWHM_PER_SIGMA * blur.sigma_mm(100.0);
            self.feedback
                .remark(&format!("the blur has a FWHM of {} mm at 10 cm", three_digits(fwhm)));
            study.facts.fwhm_at_10_cm = Some(fwhm);
        }

        let shape = [camera.views.len(), camera.rows, camera.bins];
        let like = &acquisition.scanner;
        let own_factors = self.companion(&self.model.factors, like, &shape, Role::Factor)?;
        let mut background = self.companion(&self.model.background, like, &shape, Role::Term)?;
        let window = if acquisition.counts.is_empty() { 0 } else { self.photopeak(&acquisition)? };
        let durations_s = match options.frame_duration {
            Some(seconds) => Some(vec![seconds; shape[0]]),
            None => acquisition.durations_s.clone(),
        };
        let mean_duration_s =
            durations_s.as_ref().map(|each| each.iter().sum::<f64>() / shape[0] as f64);
        self.calibrate(&mut study, &acquisition, mean_duration_s)?;
        // Each view's duration over the mean, and later 0 in the bins that are no measurements.
        let mut exposure = durations_s
            .zip(mean_duration_s)
            .filter(|(each, _)| each.iter().any(|&own| own != each[0]))
            .map(|(each, mean)| Array3::from_shape_fn(shape, |(view, _, _)| each[view] / mean));
        let with_own_factors = |exposure: Option<Array3<f64>>| match &own_factors {
            Some(own) => times(exposure, own.clone()),
            None => exposure,
        };

        let (mut faulty_bins, mut outline) = (0, None);
        if is_measured {
            let counts = &mut acquisition.counts[window];
            let factors = with_own_factors(exposure.clone());
            let findings =
                self.examine(&mut camera, blur, measurement(counts, &factors, &background))?;
            faulty_bins = leave_out(findings.faults.as_ref(), counts, &mut exposure, self.feedback);
            outline = findings.outline;
        }
        if let Some((scatter, fraction)) = self.scatter(&acquisition, window, exposure.as_ref())? {
            study.facts.scatter_fraction = Some(fraction);
            background = plus(background, scatter);
        }
        let counts =
            if is_measured { acquisition.counts.swap_remove(window) } else { Array3::zeros(shape) };
        study.facts.window = is_measured.then_some(window + 1);
        study.source = acquisition.source;
        if let Some(source) = &mut study.source {
            source.keep_window(window);
        }

        let system = |blur, attenuation_per_cm| {
            System::Spect(Arc::new(Spect { camera: camera.clone(), blur, attenuation_per_cm }))
        };
        let factors = with_own_factors(exposure);
        let mut scan =
            Scan { factors, background, faulty_bins, ..Scan::of(system(None, None), counts, true) };
        let energy = options.energy.or(windows::energy_kev(&acquisition.windows[window]));
        study.attenuation = self.attenuation(&scan, &study, energy)?;
        scan.system = system(blur, study.attenuation.clone());
        if camera.side > camera.bins {
            scan.start_weights = match &study.attenuation {
                Some(map) => Some(truncation::weights_from_map(map, 0.5 * camera.bins as f64)),
                // A camera's 0° is half a turn from a sinogram's.
                None => {
                    outline.map(|outline| outline.turned_round().weights([camera.side; 2], 1.0))
                }
            };
        }
        Ok(Scan { study: Some(study), ..scan })
    }

    /// The file's camera, with the image that the options ask for.
    fn camera_of(&self, acquisition: &Acquisition, is_measured: bool) -> Result<SpectCamera> {
        let Scanner::Spect(camera) = &acquisition.scanner else {
            unreachable!("the caller has looked")
        };
        let (options, geometry) = (self.options, self.geometry);
        refuse(&options.pet_given(), "SPECT")?;
        if !is_measured {
            refuse(&[("--centre", geometry.centre.is_some())], "a simulation of SPECT")?;
            return Ok(camera.clone());
        }
        refuse(
            &[("--ignore-orientation", options.ignore_orientation && acquisition.source.is_none())],
            "Interfile",
        )?;
        refuse(
            &[("--pixel-size", geometry.pixel_size.is_some())],
            "SPECT, whose voxels have the detector's spacings",
        )?;
        let Size([rows, side]) = geometry.size.unwrap_or(Size([camera.bins; 2]));
        ensure!(
            rows == side && side >= camera.bins,
            Usage,
            "for SPECT, --size takes one number, of at least the frames' {} bins",
            camera.bins
        );
        let camera = SpectCamera { side, ..camera.clone() };
        camera.validate()?;
        crate::memory::require(32.0 * (camera.rows * side * side) as f64, "the image")?;
        Ok(camera)
    }

    /// Sets the scale that gives Bq/mL, if that was asked for.
    fn calibrate(
        &self,
        study: &mut Study,
        acquisition: &Acquisition,
        duration_s: Option<f64>,
    ) -> Result<()> {
        let options = self.options;
        let Some(cps_per_mbq) = options.calibration else { return Ok(()) };
        ensure!(
            options.mu.is_some() || options.ct.is_some() || acquisition.corrected.attenuation,
            Usage,
            "--calibration needs the attenuation, without which a body's Bq/mL are several times too low: add --ct or --mu, or --mu none for a source in air"
        );
        let Some(duration_s) = duration_s else {
            fail!(
                Usage,
                "--calibration needs the time of each view, which is not known from the file: add --frame-duration SECONDS"
            )
        };
        let voxel_ml = study.grid.voxel_mm.product() / 1000.0;
        study.scale = 1e6 / (duration_s * cps_per_mbq * voxel_ml);
        study.facts.unit = "Bq/mL";
        Ok(())
    }

    /// Checks the bins and the geometry, and gives the camera its axis and its padding.
    fn examine(
        &self,
        camera: &mut SpectCamera,
        blur: Option<Blur>,
        scan: Measurement,
    ) -> Result<Findings> {
        let views = camera.views.len() as f64;
        let usual_bin = camera.centre_bin();
        // Counts from halfway to the axis have the narrowest blur that could fill a frame's edge.
        let depth_mm = 0.5 * camera.views.iter().map(|view| view.radius_mm).sum::<f64>() / views;
        let sigma_mm = blur.map(|blur| blur.sigma_mm(depth_mm)).filter(|sigma| sigma.is_finite());
        let angles_deg = camera.angles_deg();
        let detector = Detector {
            angles_deg: &angles_deg,
            axis_bin: Some(usual_bin),
            is_camera: true,
            blur_sigma: sigma_mm.map(|sigma| [sigma / camera.row_mm, sigma / camera.bin_mm]),
        };
        if let Some(Centre::Bin(bin)) = self.geometry.centre {
            ensure!(
                (bin - usual_bin).abs() < 0.2 * camera.bins as f64,
                Usage,
                "--centre {bin} is too far from the middle of the frames' {} bins",
                camera.bins
            );
        }

        let sweeps = Vec::from_iter(
            SpectView::sweeps(&camera.views).into_iter().map(|sweep| &angles_deg[sweep]),
        );
        let others = match sweeps[0] {
            [first, second, ..] => {
                let arc_deg = (second - first).abs() * sweeps[0].len() as f64;
                OtherAngles::usual_arcs(&sweeps, arc_deg, |arc| {
                    format!("if each head turned so far, add --arc {arc}")
                })
            }
            _ => Vec::new(),
        };
        let evidence = Evidence { scan, detector, options: self.model, feedback: self.feedback };
        let findings = evidence.examine(self.geometry.centre, &others)?;

        for view in &mut camera.views {
            view.offset_mm += (findings.centre_bin - usual_bin) * camera.bin_mm;
        }
        if let Some([rows, bins]) = findings.faults.as_ref().map(|faults| &faults.active_area) {
            // The image ends where the detector does, as it would with no padding.
            camera.padding = bins.start.min(camera.bins - bins.end);
            camera.padded_rows = [rows.start, camera.rows - rows.end];
        }
        camera.validate()?;
        if camera.side == camera.bins {
            findings.remark_on_truncation(camera.bins, self.feedback);
        }
        Ok(findings)
    }
}
