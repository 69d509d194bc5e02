//! Holding a scan against what was stated or assumed of it, and saying what that showed.

use ndarray::{Array2, Array3, ArrayView3, Axis, Zip};

use super::beam::Centre;
use super::{Feedback, ScanOptions};
use crate::corrections::bins::{Detector, Fault, Faults};
use crate::corrections::geometry::{self, Contradiction};
use crate::corrections::truncation::Outline;
use crate::error::{Result, fail};
use crate::geometry::is_full_circle;
use crate::report::{percent, three_digits, tidy};
use crate::tomography::{Measurement, divide_and_fill};

/// Other angles that a scan may really have.
pub(super) struct OtherAngles {
    pub angles_deg: Vec<f64>,
    /// What they are, such as "an arc of 180°".
    pub what: String,
    /// How to state them.
    pub advice: String,
}

impl OtherAngles {
    /// The same sweeps, each made `scale` times as long.
    pub fn stretched(sweeps: &[&[f64]], scale: f64, what: String, advice: String) -> Self {
        let stretch = |sweep: &&[f64]| {
            Vec::from_iter(sweep.iter().map(|angle| sweep[0] + scale * (angle - sweep[0])))
        };
        Self { angles_deg: sweeps.iter().flat_map(stretch).collect(), what, advice }
    }

    /// The usual arcs, for sweeps that are stated to cover `arc_deg` each.
    pub fn usual_arcs(
        sweeps: &[&[f64]],
        arc_deg: f64,
        advice: impl Fn(f64) -> String,
    ) -> Vec<Self> {
        let shared = 360.0 / sweeps.len() as f64;
        let mut arcs = vec![180.0, 360.0, shared, 0.5 * shared, (2.0 * arc_deg.abs()).round()];
        arcs.sort_by(f64::total_cmp);
        arcs.dedup_by(|a, b| *a - *b < 1.0);
        // Over less than a half turn in all, nearly any data fit.
        arcs.retain(|arc| {
            (arc / arc_deg.abs() - 1.0).abs() > 0.1 && arc * sweeps.len() as f64 > 179.0
        });
        let other = |arc: f64| {
            let arc = tidy(arc.copysign(arc_deg));
            Self::stretched(sweeps, arc / arc_deg, format!("an arc of {arc}°"), advice(arc))
        };
        arcs.into_iter().map(other).collect()
    }
}

/// A scan, as a witness to its own bins and geometry.
pub(super) struct Evidence<'s, 'a> {
    pub scan: Measurement<'s>,
    /// With the axis where it is unless the user says otherwise.
    pub detector: Detector<'a>,
    pub options: &'a ScanOptions,
    pub feedback: &'a dyn Feedback,
}

/// What a scan showed.
pub(super) struct Findings {
    pub centre_bin: f64,
    pub faults: Option<Faults>,
    /// If the body goes on beyond the detector, the level at its ends as a share of the highest.
    truncation: Option<f64>,
    /// Where such a body ends.
    pub outline: Option<Outline>,
}

impl Evidence<'_, '_> {
    /// The bins that are no measurements, if there are any and the user has not asked to keep them.
    pub fn faults(&self, axis_bin: Option<f64>) -> Option<Faults> {
        if self.options.keep_bins {
            return None;
        }
        let Measurement { counts, factors, .. } = self.scan;
        let faults = Faults::find(counts, factors, &Detector { axis_bin, ..self.detector });
        (faults.total() > 0).then_some(faults)
    }

    /// The mean of the slices as `[view, bin]`, freed of what is known to distort it, and the views that
    /// it has: those with any measurement.
    pub fn sinogram(&self, faults: Option<&Faults>) -> (Array2<f64>, Vec<usize>) {
        let Measurement { counts, factors, background } = self.scan;
        let (views, slices, bins) = counts.dim();
        let [mut sums, mut exposures] = [(); 2].map(|()| Array3::<f64>::zeros((views, 1, bins)));
        let term = |array: &Option<ArrayView3<f64>>, bin, usual| {
            array.as_ref().map_or(usual, |array| array[bin])
        };
        Zip::indexed(sums.rows_mut()).and(exposures.rows_mut()).par_for_each(
            |(view, _), mut sums, mut exposures| {
                for (slice, column) in ndarray::indices((slices, bins)) {
                    let bin = [view, slice, column];
                    let factor = term(&factors, bin, 1.0);
                    if factor > 0.0 && faults.is_none_or(|faults| !faults.contains(bin)) {
                        sums[column] += counts[bin] - term(&background, bin, 0.0);
                        exposures[column] += factor;
                    }
                }
            },
        );
        let kept = Vec::from_iter(
            (0..views).filter(|&view| exposures.index_axis(Axis(0), view).sum() > 0.0),
        );
        let sinogram = divide_and_fill(sums, exposures.view()).remove_axis(Axis(1));
        (sinogram.select(Axis(0), &kept), kept)
    }

    /// Finds the faults and the axis, and fails if another geometry fits far better than the stated one.
    pub fn examine(&self, centre: Option<Centre>, others: &[OtherAngles]) -> Result<Findings> {
        let usual_bin = self.detector.axis_bin.unwrap_or_default();
        let known_bin = match centre {
            Some(Centre::Bin(bin)) => Some(bin),
            Some(Centre::Auto) => None,
            None => Some(usual_bin),
        };
        let mut faults = self.faults(known_bin);
        let (sinogram, kept) = self.sinogram(faults.as_ref());
        let of_kept =
            |angles_deg: &[f64]| Vec::from_iter(kept.iter().map(|&view| angles_deg[view]));
        let angles_deg = of_kept(self.detector.angles_deg);

        if !self.options.trust_geometry {
            let other_angles =
                Vec::from_iter(others.iter().map(|other| of_kept(&other.angles_deg)));
            let doubted_bin = centre.is_none().then_some(usual_bin);
            match geometry::contradiction(sinogram.view(), &angles_deg, &other_angles, doubted_bin)
            {
                Some(Contradiction::Angles { index, gain }) => fail!(
                    Input,
                    "its views do not fit the angles that they were given, and {} leaves a misfit {} times smaller: {} (--trust-geometry overrules this)",
                    others[index].what,
                    three_digits(gain),
                    others[index].advice
                ),
                Some(Contradiction::Axis { centre_bin, gain }) => fail!(
                    Input,
                    "its axis of rotation is near bin {centre_bin:.1}, which leaves a misfit {} times smaller than bin {usual} does: add --centre auto, or --centre BIN (--centre {usual} or --trust-geometry overrules this)",
                    three_digits(gain),
                    usual = tidy(usual_bin)
                ),
                None => {}
            }
        }

        let centre_bin = match known_bin {
            Some(bin) => bin,
            None => {
                let found = self.find_centre(&sinogram, &angles_deg)?;
                // A source on the axis looks like a hot element until the axis is known.
                faults = faults.and_then(|_| self.faults(Some(found)));
                found
            }
        };
        let truncation = geometry::truncation(sinogram.view(), is_full_circle(&angles_deg));
        let outline = Outline::of(sinogram.view(), &angles_deg, centre_bin);
        Ok(Findings { centre_bin, faults, truncation, outline })
    }

    fn find_centre(&self, sinogram: &Array2<f64>, angles_deg: &[f64]) -> Result<f64> {
        let Some(centre) = geometry::find_centre(sinogram.view(), angles_deg) else {
            fail!(
                Input,
                "--centre auto cannot find the axis: the scan is too noisy, attenuated or truncated, or its angles are wrong; give --centre BIN"
            );
        };
        // No estimate is better than a tenth of a bin, and a whole or half bin keeps every symmetry.
        let half_bin = (2.0 * centre).round() / 2.0;
        let centre = if (centre - half_bin).abs() < 0.05 {
            half_bin
        } else {
            (100.0 * centre).round() / 100.0
        };
        self.feedback.remark(&format!("the axis of rotation is at bin {centre}"));
        Ok(centre)
    }
}

impl Findings {
    /// For an image that ends where the detector does, which is `pixels` wide.
    pub fn remark_on_truncation(&self, pixels: usize, feedback: &dyn Feedback) {
        if let Some(share) = self.truncation {
            feedback.remark(&format!(
                "the detector's ends have {} of the highest level, so the body seems wider than the image, and what lies beyond will pile up on its rim: add a --size that holds all of it, such as --size {}",
                percent(share),
                pixels + pixels / 4 * 2
            ));
        }
    }
}

/// Gives faulty bins a factor of 0, says so, and returns how many they are. Their counts become 0 too,
/// so that no wild value sets a scale.
pub(super) fn leave_out(
    faults: Option<&Faults>,
    counts: &mut Array3<f64>,
    factors: &mut Option<Array3<f64>>,
    feedback: &dyn Feedback,
) -> usize {
    let Some(faults) = faults else { return 0 };
    let mut whole = match factors.take() {
        Some(own) if own.dim() == counts.dim() => own,
        Some(one_slice) => Array3::ones(counts.dim()) * one_slice,
        None => Array3::ones(counts.dim()),
    };
    faults.zero(&mut whole);
    faults.zero(counts);
    *factors = Some(whole);

    let describe = |fault: Fault| {
        let why = match fault {
            Fault::Padding => "in padding outside the detector",
            Fault::EmptyFrame => "in empty frames",
            Fault::DeadElement => "in dead elements, which read nothing in any view",
            Fault::HotElement => "in hot elements, which read high in every view",
            Fault::WildValue => "with wild values, far from those of the views around",
        };
        (faults.count(fault) > 0).then(|| format!("{} {why}", faults.count(fault)))
    };
    feedback.remark(&format!(
        "bins that are not measurements are left out, {} of {}: {} (--keep-bins keeps them)",
        faults.total(),
        counts.len(),
        Vec::from_iter(Fault::ALL.into_iter().filter_map(describe)).join("; ")
    ));
    faults.total()
}
