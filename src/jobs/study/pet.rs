//! A PET study, from its acquisition and the options.

use std::sync::Arc;

use ndarray::{Array3, Axis};

use super::{Loader, Study, plus, times};
use crate::backend::Cpu;
use crate::error::{Result, ensure};
use crate::geometry::PetScanner;
use crate::io::Acquisition;
use crate::jobs::scan::Scan;
use crate::jobs::{Size, refuse};
use crate::projector::{Pet, System};

impl Loader<'_> {
    pub(super) fn pet(&self, scanner: PetScanner, mut acquisition: Acquisition) -> Result<Scan> {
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
