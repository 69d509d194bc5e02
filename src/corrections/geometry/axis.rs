//! Finding the axis of rotation in a `[view, bin]` sinogram.

use nalgebra::{Matrix3, Vector3};
use ndarray::{Array1, ArrayView2, Axis, s};

use super::mirror::Mirror;
use super::moments::Moments;
use super::{end_levels, mean, outline, variation};

/// The bin that the axis falls on, if the data show it to within about a bin.
pub fn find_centre(sinogram: ArrayView2<f64>, angles_deg: &[f64]) -> Option<f64> {
    let found = estimate(sinogram, Moments::of(sinogram).as_ref(), angles_deg)?;
    found.is_sure().then_some(found.centre_bin)
}

#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub centre_bin: f64,
    /// How far off it could be, in bins.
    pub doubt: f64,
}

impl Estimate {
    fn is_sure(&self) -> bool {
        self.doubt < 1.0
    }
}

/// The best that the centres of mass, the outline and opposite views can tell.
pub(super) fn estimate(
    sinogram: ArrayView2<f64>,
    moments: Option<&Moments>,
    angles_deg: &[f64],
) -> Option<Estimate> {
    let mut by_mass = by_centres_of_mass(sinogram, angles_deg);
    let by_outline = outline::estimate(sinogram, angles_deg);
    // A body that absorbs its own photons on their way to one side moves every centre of mass, but not
    // its outline. It also skews the views, which no axis can explain.
    if let (Some(mass), Some(outline), Some(moments)) = (&mut by_mass, by_outline, moments) {
        let disagreement = (mass.centre_bin - outline.centre_bin).abs();
        let unexplained = moments.misfit(angles_deg, Some(mass.centre_bin)).likely().sqrt();
        if disagreement > outline.doubt && unexplained > 0.05 * disagreement {
            mass.doubt = mass.doubt.max(disagreement + outline.doubt);
        }
    }
    let best = by_mass.into_iter().chain(by_outline).min_by(|a, b| a.doubt.total_cmp(&b.doubt));
    let by_mirror = || {
        // Attenuation, which unsettles the totals, can fake a match of a single pair.
        let is_steady = variation(sinogram.sum_axis(Axis(1)).view()) < 0.05;
        let mirror = Mirror::new(sinogram, angles_deg)
            .filter(|mirror| is_steady || mirror.is_trustworthy())?;
        let (centre_bin, mismatch) = mirror.best()?;
        let doubt = (3.0 * mismatch.max(0.0).sqrt()).min(0.99);
        let agrees = |other: Estimate| (other.centre_bin - centre_bin).abs() < other.doubt;
        by_outline.is_none_or(agrees).then_some(Estimate { centre_bin, doubt })
    };
    best.filter(Estimate::is_sure).or_else(by_mirror).or(best)
}

/// Fits `centre + a cos θ + b sin θ` to the views' centres of mass. It needs the whole object in
/// every view.
fn by_centres_of_mass(sinogram: ArrayView2<f64>, angles_deg: &[f64]) -> Option<Estimate> {
    let (views, bins) = sinogram.dim();
    if views < 8 || bins < 8 {
        return None;
    }
    let profile = sinogram.mean_axis(Axis(0))?;
    let [left, right] = end_levels(profile.view());
    // A uniform background would draw every centre of mass to the detector's middle.
    let baseline = left.min(right);
    let height = mean(profile.view()) - baseline;
    let truncation = (left - right).abs().max(0.25 * baseline.abs()) / height;
    if !(height > 0.0 && truncation < 0.1) {
        return None;
    }

    let positions = Array1::range(0.0, bins as f64, 1.0);
    let totals = sinogram.sum_axis(Axis(1)) - baseline * bins as f64;
    let centres = (sinogram.dot(&positions) - baseline * positions.sum()) / &totals;
    let terms = || {
        angles_deg
            .iter()
            .map(|angle| angle.to_radians().sin_cos())
            .map(|(sin, cos)| Vector3::new(1.0, cos, sin))
    };
    let inverse =
        terms().map(|term| term * term.transpose()).sum::<Matrix3<f64>>().cholesky()?.inverse();
    let fit =
        inverse * terms().zip(&centres).map(|(term, &centre)| term * centre).sum::<Vector3<f64>>();
    let squares: f64 =
        terms().zip(&centres).map(|(term, centre)| (centre - term.dot(&fit)).powi(2)).sum();
    let noise = (squares / (views - 3) as f64 * inverse[(0, 0)]).sqrt();

    // Attenuation moves centres of mass too. It betrays itself in totals that drift from view to
    // view, and its effect grows with the object's width and with a short arc.
    let weights = (&profile - baseline).mapv(|value| value.max(0.0));
    let width = ((positions - fit[0]).pow2().dot(&weights) / weights.sum()).sqrt();
    let jitter = (&totals.slice(s![1..]) - &totals.slice(s![..-1])).std(0.0) / mean(totals.view());
    // It is slow, so averaging neighbouring views keeps it, and keeps noise from passing for it.
    let run = (views / 24).max(1);
    let means = Array1::from_iter(totals.exact_chunks(run).into_iter().map(mean));
    let drift =
        (variation(means.view()).powi(2) - 0.5 * jitter * jitter / run as f64).max(0.0).sqrt();
    let leverage = (views as f64 * inverse[(0, 0)]).sqrt();
    let doubt = 3.0 * noise + (3.0 * drift * leverage + 0.25 * truncation) * width;
    (doubt.is_finite() && totals.iter().all(|&total| total > 0.0))
        .then_some(Estimate { centre_bin: fit[0], doubt })
}
