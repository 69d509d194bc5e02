//! A study's attenuation map, unless it does not fit the body that was scanned.

use ndarray::Array3;

use super::map::OVERRULE;
use super::{Loader, Study};
use crate::corrections::attenuation::ENERGIES_KEV;
use crate::corrections::map_fit::{Activity, Misfit};
use crate::error::{Result, ensure, fail};
use crate::jobs::scan::Scan;
use crate::report::percent;

impl Loader<'_> {
    /// μ in 1/cm, if a map was given. `scan` has no attenuation yet.
    pub(super) fn attenuation(
        &self,
        scan: &Scan,
        study: &Study,
        energy_kev: Option<f64>,
    ) -> Result<Option<Array3<f64>>> {
        let Some(path) = self.options.map() else { return Ok(None) };
        let energy_kev = energy_kev.filter(|energy| ENERGIES_KEV.contains(energy));
        let map = self.read_map(path, study, energy_kev)?;
        if !self.options.trust_mu {
            self.check_fit(&map, scan, study).map_err(|error| error.in_file(path))?;
        }
        Ok(Some(map.mapv_into(|value| value.max(0.0))))
    }

    fn check_fit(&self, map: &Array3<f64>, scan: &Scan, study: &Study) -> Result<()> {
        let hint = if study.is_pet && study.patient_axes.is_none() {
            "; the scan's header gives no `patient orientation` and `patient rotation`, to say which way its axes run"
        } else {
            ""
        };
        ensure!(
            map.iter().any(|value| !value.is_nan()),
            Input,
            "by its coordinates it misses all of the activity{hint}: --map-shift X,Y,Z moves it {OVERRULE}"
        );
        let Some(activity) = Activity::of(&scan.system, scan.measurement(), &study.grid)? else {
            return Ok(());
        };
        match activity.misfit(map)? {
            None => Ok(()),
            Some(Misfit::Misplaced { outside, shift_mm }) => {
                let stated = |axis: usize| self.options.map_shift.get(axis).unwrap_or(&0.0);
                let [x, y, z] = [0, 1, 2].map(|axis| (stated(axis) + shift_mm[axis]).round() + 0.0);
                let or_short = if shift_mm[2] == 0.0 { "" } else { ", unless it is too short" };
                fail!(
                    Input,
                    "it does not fit the scan: {} of the activity lies outside the map's body, as if the map were {:.0} mm out of place{or_short}; if no source lay beside the body, add --map-shift {x},{y},{z} {OVERRULE}",
                    percent(outside),
                    nalgebra::Vector3::from(shift_mm).norm()
                )
            }
            Some(Misfit::Uncovered(share)) => fail!(
                Input,
                "by its coordinates it misses {} of the activity{hint}: give one that covers the scan, or move it with --map-shift X,Y,Z {OVERRULE}",
                percent(share)
            ),
            Some(Misfit::Outside(share)) => fail!(
                Input,
                "it does not fit the scan: {} of the activity lies outside the map's body, and no shift mends that; the map may be of another body or turned round, or a source may lie beside the body {OVERRULE}",
                percent(share)
            ),
        }
    }
}
