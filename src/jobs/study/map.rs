//! Reading an attenuation map or a CT onto a study's grid, and refusing one in the wrong units.

use ndarray::{Array3, Axis, Zip};

use super::{Loader, Study};
use crate::corrections::attenuation::{from_hounsfield, typical_tissue, water_and_bone};
use crate::error::{Result, ensure, fail};
use crate::io::{DicomSeries, Format, Input, Source, Volume};
use crate::report::{percent, three_digits, tidy};

pub(super) const OVERRULE: &str = "(--trust-mu overrules this)";
/// Most CTs that are taken for attenuation correction have this voltage.
const USUAL_KILOVOLTS: f64 = 120.0;
/// Two reconstructions of one CT scan differ by less than this.
const SAME_BODY: f64 = 0.08;

/// μ in 1/cm on the study's grid, with NaN where the file does not reach.
struct Map {
    values: Array3<f64>,
    /// What the user should know, if it is the one that is used.
    remarks: Vec<String>,
}

impl Map {
    fn reached_voxels(&self) -> usize {
        self.values.iter().filter(|value| !value.is_nan()).count()
    }

    fn reached_slices(&self) -> usize {
        self.values
            .axis_iter(Axis(0))
            .filter(|slice| slice.iter().any(|value| !value.is_nan()))
            .count()
    }

    /// The mean difference where both reach, over the mean.
    fn difference(&self, other: &Self) -> f64 {
        let (apart, sum) =
            Zip::from(&self.values).and(&other.values).fold((0.0, 0.0), |(apart, sum), a, b| {
                if (a + b).is_nan() {
                    (apart, sum)
                } else {
                    (apart + (a - b).abs(), sum + 0.5 * (a + b))
                }
            });
        apart / f64::max(sum, f64::MIN_POSITIVE)
    }
}

impl Loader<'_> {
    /// μ in 1/cm on the study's grid, with NaN where the file does not reach.
    pub(super) fn read_map(
        &self,
        path: &Input,
        study: &Study,
        energy_kev: Option<f64>,
    ) -> Result<Array3<f64>> {
        let map = match path.format() {
            Some(Format::Dicom) => self.best_series(path, study, energy_kev),
            _ => self.convert(path.volume_with_nan()?, study, energy_kev),
        };
        let map = map.map_err(|error| error.in_file(path))?;
        map.remarks.iter().for_each(|remark| self.feedback.remark(remark));
        Ok(map.values)
    }

    /// Of several series, the one that covers most of the image. Any that is as long must show the
    /// same body, because nothing else says which is meant.
    fn best_series(&self, path: &Input, study: &Study, energy_kev: Option<f64>) -> Result<Map> {
        let all = DicomSeries::find(path)?;
        let count = all.len();
        let frame = study.source.as_ref().and_then(Source::frame_of_reference);
        let mut maps = Vec::new();
        let mut failures = Vec::new();
        for series in DicomSeries::narrow(all, self.options.ct.is_some(), frame.as_deref()) {
            match series.read().and_then(|volume| self.convert(volume, study, energy_kev)) {
                Ok(map) => maps.push((series.label(), map)),
                Err(error) => failures.push((series.label(), error)),
            }
        }
        maps.sort_by_cached_key(|(_, map)| {
            std::cmp::Reverse((map.reached_slices(), map.reached_voxels()))
        });
        let mut maps = maps.into_iter();
        let Some((label, mut best)) = maps.next() else { return Err(failures.swap_remove(0).1) };
        for (other_label, other) in
            maps.filter(|(_, other)| other.reached_slices() == best.reached_slices())
        {
            let difference = best.difference(&other);
            ensure!(
                difference <= SAME_BODY,
                Input,
                "it holds several series that cover the scan and differ by {} ({label}; {other_label}): put the one to use in a folder of its own",
                percent(difference)
            );
        }
        for (label, error) in failures {
            best.remarks.push(format!("the map's {label}, is passed over: {error}"));
        }
        if count > 1 {
            best.remarks.insert(0, format!("of the {count} series there, the map is from {label}"));
        }
        Ok(best)
    }

    /// Its units are checked before it is placed, so that no move can hide them.
    fn convert(&self, mut volume: Volume, study: &Study, energy_kev: Option<f64>) -> Result<Map> {
        let options = self.options;
        let frame = study.source.as_ref().and_then(Source::frame_of_reference);
        let frames = volume.frame_of_reference.as_ref().zip(frame.as_ref());
        ensure!(
            options.trust_mu
                || !options.map_shift.is_empty()
                || frames.is_none_or(|(own, ours)| own == ours),
            Input,
            "it is in another frame of reference than the scan, so the two may not line up: --map-shift X,Y,Z says how they do {OVERRULE}"
        );
        ensure!(
            !volume.values.iter().any(|value| value.is_infinite()),
            Input,
            "it holds a value that is not finite"
        );
        let mut remarks = std::mem::take(&mut volume.remarks);
        if options.ct.is_some() {
            remarks.push(self.convert_ct(&mut volume, energy_kev)?);
        } else if !options.trust_mu {
            check_coefficients(&volume.values, energy_kev)?;
        }
        // Programs that resample leave NaN outside the body.
        volume.values.par_mapv_inplace(|value| if value.is_nan() { 0.0 } else { value });
        let shift_mm = options.map_shift[..].try_into().unwrap_or_default();
        Ok(Map { values: study.place(volume, shift_mm)?, remarks })
    }

    /// From Hounsfield units to μ. It returns a remark on how.
    fn convert_ct(&self, volume: &mut Volume, energy_kev: Option<f64>) -> Result<String> {
        let Some(energy_kev) = energy_kev else {
            fail!(Usage, "the scan does not give one energy to convert it for: add --energy KEV")
        };
        if !self.options.trust_mu {
            check_hounsfield(&volume.values)?;
        }
        let known = self.options.ct_kv.or(volume.ct_kilovolts);
        let convert = from_hounsfield(energy_kev, known.unwrap_or(USUAL_KILOVOLTS));
        volume.values.par_mapv_inplace(convert);
        let beam = match known {
            Some(kilovolts) => format!("from a beam of {} kV", tidy(kilovolts)),
            None => format!(
                "and as it gives no voltage, {USUAL_KILOVOLTS} kV is assumed: --ct-kv KV states it, which matters for bone"
            ),
        };
        Ok(format!("the CT is converted for {} keV, {beam}", tidy(energy_kev)))
    }
}

/// The lowest and the highest value, passing over NaN.
fn range(values: &Array3<f64>) -> [f64; 2] {
    values.fold([f64::MAX, f64::MIN], |[low, high], &value| [low.min(value), high.max(value)])
}

fn check_hounsfield(values: &Array3<f64>) -> Result<()> {
    let [lowest, highest] = range(values);
    ensure!(
        lowest < -500.0 || (highest > 10.0 && values.iter().any(|value| value.is_nan())),
        Input,
        "it has no air near −1000, so it does not look like Hounsfield units {OVERRULE}"
    );
    // Metal reaches about 65,000 on a scanner's extended scale.
    ensure!(
        (-300.0..1e5).contains(&highest),
        Input,
        "its highest value is {}, so it does not look like a body in Hounsfield units {OVERRULE}",
        three_digits(highest)
    );
    Ok(())
}

fn check_coefficients(values: &Array3<f64>, energy_kev: Option<f64>) -> Result<()> {
    let [lowest, _] = range(values);
    ensure!(
        lowest > -0.05,
        Input,
        "it goes down to {}: for Hounsfield units, use --ct {OVERRULE}",
        three_digits(lowest)
    );
    let tissue = typical_tissue(values);
    let (plausible, expected) = match energy_kev {
        Some(energy_kev) => {
            let [water, _] = water_and_bone(energy_kev);
            // The lower limit lets in the broad-beam coefficients that stand in for scatter correction.
            (
                0.72 * water..1.25 * water,
                format!("{} at {} keV", three_digits(water), tidy(energy_kev)),
            )
        }
        // Only a SPECT scan can lack an energy, and the likeliest wrong map for it is PET's.
        None => {
            (0.1..0.26, "0.11 to 0.2 at SPECT's usual energies, which --energy KEV states".into())
        }
    };
    ensure!(
        plausible.contains(&tissue),
        Input,
        "its soft tissue has about {} per cm, but water has {expected}: it may be in other units, or for another energy {OVERRULE}",
        three_digits(tissue)
    );
    Ok(())
}
