//! Bringing an attenuation map onto a study's grid, and refusing one that does not belong there.

use ndarray::{Array3, Zip};

use super::{Loader, Study};
use crate::backend::Cpu;
use crate::error::{Result, ensure, fail};
use crate::io::{Input, Source, Volume};
use crate::jobs::scan::Scan;

use crate::report::{percent, three_digits};
use crate::tomography::attenuation::{
    ENERGIES_KEV, from_hounsfield, typical_tissue, water_and_bone,
};
use crate::tomography::{Model, Reconstruction};

const OVERRULE: &str = "(--trust-mu overrules this)";
/// The share of the activity that may lie outside a map. An unconverged image spreads about this much.
const MOST_UNCOVERED: f64 = 0.03;

impl Loader<'_> {
    /// μ in 1/cm, if a map was given. `scan` has no attenuation yet.
    pub(super) fn attenuation(
        &self,
        scan: &Scan,
        study: &Study,
        energy_kev: Option<f64>,
    ) -> Result<Option<Array3<f64>>> {
        let Some(path) = self.options.mu.as_ref().or(self.options.ct.as_ref()) else {
            return Ok(None);
        };

        let energy_kev = energy_kev.filter(|energy| ENERGIES_KEV.contains(energy));
        self.fit_map(path.volume()?, path, scan, study, energy_kev)
            .map(Some)
            .map_err(|error| error.in_file(path))
    }

    fn fit_map(
        &self,
        mut volume: Volume,
        path: &Input,
        scan: &Scan,
        study: &Study,
        energy_kev: Option<f64>,
    ) -> Result<Array3<f64>> {
        let is_trusted = self.options.trust_mu;
        let frames = volume
            .frame_of_reference
            .clone()
            .zip(study.source.as_ref().and_then(Source::frame_of_reference));
        ensure!(
            is_trusted || frames.is_none_or(|(own, ours)| own == ours),
            Input,
            "it is in another frame of reference than the scan, so the two may not line up {OVERRULE}"
        );
        let lowest = volume.values.fold(0.0, |lowest: f64, &value| lowest.min(value));
        if self.options.ct.is_some() {
            let Some(energy_kev) = energy_kev else {
                fail!(
                    Usage,
                    "the scan does not give one energy to convert it for: add --energy KEV"
                )
            };
            ensure!(
                is_trusted || lowest < -500.0,
                Input,
                "it has no air near −1000, so it does not look like Hounsfield units {OVERRULE}"
            );
            let highest = volume.values.fold(f64::MIN, |highest, &value| highest.max(value));
            // Metal reaches about 65,000 on a scanner's extended scale.
            ensure!(
                is_trusted || (-300.0..1e5).contains(&highest),
                Input,
                "its highest value is {}, so it does not look like a body in Hounsfield units {OVERRULE}",
                three_digits(highest)
            );
            let kilovolts = volume.ct_kilovolts.unwrap_or(120.0);
            volume.values.mapv_inplace(from_hounsfield(energy_kev, kilovolts));
            self.feedback.remark(&format!(
                "the CT is converted for {energy_kev} keV, from a beam of {kilovolts} kV"
            ));
        } else {
            ensure!(
                is_trusted || lowest > -0.05,
                Input,
                "it goes down to {}: for Hounsfield units, use --ct {OVERRULE}",
                three_digits(lowest)
            );
        }

        let map = study.place(volume, path)?;
        if !is_trusted {
            let uncovered = uncovered_share(&map, scan, study)?;
            ensure!(
                uncovered <= MOST_UNCOVERED,
                Input,
                "by its coordinates it misses {} of the activity {OVERRULE}",
                percent(uncovered)
            );
        }
        let map = map.mapv_into(|value| value.max(0.0));
        let (tissue, water) =
            (typical_tissue(&map), energy_kev.map(|energy| water_and_bone(energy)[0]));
        // The lower limit lets in the broad-beam coefficients that stand in for scatter correction.
        let plausible = water.map_or(0.07..0.26, |water| 0.72 * water..1.25 * water);
        let expected =
            water.zip(energy_kev).map_or("from 0.09 to 0.2".into(), |(water, energy)| {
                format!("{} at {energy} keV", three_digits(water))
            });
        ensure!(
            is_trusted || self.options.ct.is_some() || plausible.contains(&tissue),
            Input,
            "its soft tissue has about {}, but water has {expected} in 1/cm: it may be in other units, or for another energy {OVERRULE}",
            three_digits(tissue)
        );
        Ok(map)
    }
}

/// The share of a rough reconstruction that lies where the map is NaN.
fn uncovered_share(map: &Array3<f64>, scan: &Scan, study: &Study) -> Result<f64> {
    let reach_mm = scan.system.reach_mm().unwrap_or(f64::INFINITY);
    if !map.indexed_iter().any(|((_, row, column), value)| {
        value.is_nan() && study.grid.radius_mm(row, column) <= reach_mm
    }) {
        return Ok(0.0);
    }
    let subsets = (scan.counts.dim().0 / 8).clamp(1, 8);
    let projector =
        scan.system.projector_with_subsets(&Cpu::<f32>::new(), scan.slices(), subsets)?;
    let model = Model::new(&*projector, scan.measurement())?;
    let mut rough = Reconstruction::new(&model, None)?;
    crate::em::run(&mut rough, 8usize.div_ceil(subsets), &mut [])?;
    let image = rough.image()?;
    let outside = Zip::from(&image)
        .and(map)
        .fold(0.0, |sum, activity, mu| if mu.is_nan() { sum + activity } else { sum });
    Ok(if outside > 0.0 {
        outside / image.sum()
    } else {
        f64::from(map.iter().all(|mu| mu.is_nan()))
    })
}
