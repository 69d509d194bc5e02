//! A PET study, from its acquisition and the options.

use std::sync::Arc;

use ndarray::{Array3, Axis};

use super::{Loader, Role, Study, plus, times};
use crate::backend::Cpu;
use crate::corrections::bins::Detector;
use crate::corrections::{attenuation, span};
use crate::error::{Result, ensure};
use crate::geometry::PetScanner;
use crate::io::Acquisition;
use crate::jobs::evidence::{Evidence, leave_out};
use crate::jobs::scan::Scan;
use crate::jobs::{Size, refuse};
use crate::projector::{Pet, System};
use crate::report::percent;

/// Factors that hold more than this share of a map's attenuation already have it.
const MOST_ATTENUATION_IN_FACTORS: f64 = 0.6;

impl Loader<'_> {
    pub(super) fn pet(&self, scanner: PetScanner, mut acquisition: Acquisition) -> Result<Scan> {
        let (options, geometry, like) = (self.options, self.geometry, &acquisition.scanner);
        refuse(
            &[
                &options.spect_given()[..],
                &[
                    ("--arc", geometry.arc.is_some()),
                    ("--start-angle", geometry.start_angle.is_some()),
                    ("--centre", geometry.centre.is_some()),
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
            &acquisition,
        );
        let shape = [scanner.views, scanner.sinograms(), scanner.bins];
        crate::memory::require(8.0 * shape.iter().product::<usize>() as f64, "the sinograms")?;
        let is_measured = !acquisition.counts.is_empty();
        let counts = acquisition.counts.pop().unwrap_or_else(|| Array3::zeros(shape));

        let mut factors = self.companion(&self.model.factors, like, &shape, Role::Factor)?;
        if let Some(normalisation) =
            self.companion(&options.normalisation, like, &shape, Role::Factor)?
        {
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
            background: self.companion(&self.model.background, like, &shape, Role::Term)?,
            ..Scan::of(system(None), counts, true)
        };
        let has_own_factors = scan.factors.is_some();
        if is_measured {
            self.leave_out_faults(&scanner, &mut scan);
        }
        // The counts show their ring pairs most plainly before the attenuation is put beside them.
        let measured = scan.measurement();
        let ring_pairs = span::missing_ring_pairs(&scanner, measured.counts, measured.factors)
            .filter(|_| is_measured);

        study.attenuation = self.attenuation(&scan, &study, Some(511.0))?;
        if let Some(map) = &study.attenuation {
            let mut paths =
                scan.system.projector(&Cpu::<f32>::new(), shape[1])?.project(map.view())?;
            // The lengths are in mm, and μ in 1/cm.
            paths *= 0.1;
            if let Some(factors) =
                scan.factors.as_ref().filter(|_| has_own_factors && !options.trust_mu)
            {
                let share = attenuation::share_in_factors(&paths, factors);
                ensure!(
                    share < MOST_ATTENUATION_IN_FACTORS,
                    Input,
                    "its factors already hold {} of the map's attenuation, which would be applied twice: leave out the map, or give the efficiencies alone (--trust-mu overrules this)",
                    percent(share)
                );
            }
            paths.par_mapv_inplace(|path| (-path).exp());
            scan.factors = times(scan.factors, paths);
        }
        if let Some(additive) = self.companion(&options.additive, like, &shape, Role::Term)? {
            scan.background = plus(
                scan.background,
                scan.factors.iter().fold(additive, |additive, factors| additive * factors),
            );
        }
        if let Some(pairs) = ring_pairs {
            self.feedback.remark("the counts follow the number of ring pairs in each sinogram, so the factors are multiplied by that");
            *scan.factors.get_or_insert_with(|| Array3::ones(shape)) *= &pairs.insert_axis(Axis(1));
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

    fn leave_out_faults(&self, scanner: &PetScanner, scan: &mut Scan) {
        let angles_deg = Vec::from_iter((0..scanner.views).map(|view| scanner.angle_deg(view)));
        let evidence = Evidence {
            scan: scan.measurement(),
            detector: Detector { angles_deg: &angles_deg, ..Detector::default() },
            options: self.model,
            feedback: self.feedback,
        };
        let faults = evidence.faults(Some((scanner.bins / 2) as f64));
        scan.faulty_bins =
            leave_out(faults.as_ref(), &mut scan.counts, &mut scan.factors, self.feedback);
    }
}
