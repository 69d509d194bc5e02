//! Finding the axis of rotation in a `[view, bin]` sinogram.

use nalgebra::{Matrix3, Vector3};
use ndarray::{Array1, ArrayView1, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::{mean, variation};

/// The bin that the axis falls on, if the data show it to within about a bin.
pub fn find_centre(sinogram: ArrayView2<f64>, angles_deg: &[f64]) -> Option<f64> {
    let mirrored = || {
        // Attenuation, which unsettles the totals, can fake a match of a single pair.
        let is_steady = variation(sinogram.sum_axis(Axis(1)).view()) < 0.05;
        let mirror =
            Mirror::new(sinogram, angles_deg).filter(|mirror| is_steady || mirror.pairs.len() >= 8);
        mirror.and_then(|mirror| mirror.best()).map(|(centre, _)| centre)
    };
    by_moments(sinogram, angles_deg)
        .filter(|estimate| estimate.doubt < 1.0)
        .map(|estimate| estimate.centre)
        .or_else(mirrored)
}

/// The bin that the axis falls on, if the data show beyond doubt that it is not `assumed`.
pub fn contradicted_centre(
    sinogram: ArrayView2<f64>,
    angles_deg: &[f64],
    assumed: f64,
) -> Option<f64> {
    if let Some(Estimate { centre, doubt }) = by_moments(sinogram, angles_deg) {
        if (centre - assumed).abs() > 0.75 + 2.0 * doubt {
            return Some(centre);
        } else if doubt < 1.0 {
            return None;
        }
    }
    // Under attenuation a single pair of opposite views can match anywhere, but many pairs cannot.
    let mirror = Mirror::new(sinogram, angles_deg).filter(|mirror| mirror.pairs.len() >= 8)?;
    let (centre, mismatch) = mirror.best()?;
    let at_assumed = mirror.mismatch((2.0 * assumed).round() as usize);
    ((centre - assumed).abs() > 1.5 && mismatch < 0.1 * at_assumed).then_some(centre)
}

#[derive(Clone, Copy)]
struct Estimate {
    centre: f64,
    /// How far off it could be, in bins.
    doubt: f64,
}

/// Fits `centre + a cos θ + b sin θ` to the views' centres of mass. It needs the whole object in
/// every view.
fn by_moments(sinogram: ArrayView2<f64>, angles_deg: &[f64]) -> Option<Estimate> {
    let (views, bins) = sinogram.dim();
    if views < 8 || bins < 8 {
        return None;
    }
    let profile = sinogram.mean_axis(Axis(0))?;
    let end = (bins / 100).max(1) as isize;
    let (left, right) = (mean(profile.slice(s![..end])), mean(profile.slice(s![-end..])));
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
        .then_some(Estimate { centre: fit[0], doubt })
}

/// Pairs of views half a turn apart, which are mirror images about the axis.
struct Mirror {
    pairs: Vec<[Array1<f64>; 2]>,
    bins: usize,
}

impl Mirror {
    /// Pairs that are compared, at most. More add time and little else.
    const PAIRS: usize = 48;

    fn new(sinogram: ArrayView2<f64>, angles_deg: &[f64]) -> Option<Self> {
        let mut order: Vec<_> =
            angles_deg.iter().map(|angle| angle.rem_euclid(360.0)).zip(0..).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0));
        // The two ends of a half turn are a step short of opposite.
        let slack = (1.01 * 180.0 / order.len() as f64).min(3.0);
        let opposite = |&(angle, view): &(f64, usize)| {
            let next = order.partition_point(|other| other.0 < angle + 180.0);
            let miss = |other: &&(f64, usize)| (other.0 - angle - 180.0).abs();
            let nearest = order[next.saturating_sub(1)..order.len().min(next + 1)]
                .iter()
                .min_by(|a, b| miss(a).total_cmp(&miss(b)))?;
            (miss(&nearest) <= slack).then_some([view, nearest.1])
        };
        let found: Vec<_> = order.iter().filter_map(opposite).collect();
        let chosen = found.iter().step_by(found.len().div_ceil(Self::PAIRS).max(1));
        let pairs: Vec<_> = chosen
            .map(|&[a, b]| [smooth(sinogram.row(a)), smooth(sinogram.slice(s![b, ..;-1]))])
            .collect();
        (!pairs.is_empty() && sinogram.ncols() >= 16)
            .then_some(Self { pairs, bins: sinogram.ncols() })
    }

    /// For an axis at `doubled_centre / 2`, the squared difference of each pair where the two
    /// overlap, over their variance there: 0 for a match, and about 1 for unrelated views.
    fn mismatch(&self, doubled_centre: usize) -> f64 {
        let (first, last) =
            (doubled_centre.saturating_sub(self.bins - 1), doubled_centre.min(self.bins - 1));
        let (len, first_reversed) = (last + 1 - first, self.bins - 1 - last);
        let (mut squares, mut products, mut sum) = (0.0, 0.0, 0.0);
        for [view, reversed] in &self.pairs {
            let (a, b) = (
                view.slice(s![first..=last]),
                reversed.slice(s![first_reversed..first_reversed + len]),
            );
            squares += a.dot(&a) + b.dot(&b);
            products += a.dot(&b);
            sum += a.sum() + b.sum();
        }
        let variance = squares - sum * sum / (2 * len * self.pairs.len()) as f64;
        if variance > 1e-9 * squares { (squares - 2.0 * products) / variance } else { 1.0 }
    }

    /// The centre that matches best, and its mismatch, if that is a match at all.
    fn best(&self) -> Option<(f64, f64)> {
        // A short overlap can match by chance, the more easily the fewer pairs there are.
        let margin = if self.pairs.len() >= 8 { self.bins / 16 } else { self.bins / 2 };
        let scores: Vec<_> = (margin..2 * self.bins - 1 - margin)
            .into_par_iter()
            .map(|doubled| self.mismatch(doubled))
            .collect();
        let (index, around) =
            scores.windows(3).enumerate().min_by(|a, b| a.1[1].total_cmp(&b.1[1]))?;
        let &[before, best, after] = around else { return None };
        let vertex = 0.5 * (before - after) / (before - 2.0 * best + after);
        let limit = if self.pairs.len() >= 8 { 0.3 } else { 0.005 };
        (best < limit && vertex.abs() <= 0.5)
            .then_some((0.5 * ((margin + index + 1) as f64 + vertex), best))
    }
}

/// A running mean over five bins, against noise.
fn smooth(view: ArrayView1<f64>) -> Array1<f64> {
    (0..view.len())
        .map(|bin| mean(view.slice(s![bin.saturating_sub(2)..view.len().min(bin + 3)])))
        .collect()
}
