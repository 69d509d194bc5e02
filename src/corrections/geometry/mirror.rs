//! Opposite views, which show the axis even of a truncated body.

use ndarray::{Array1, ArrayView1, ArrayView2, s};
use rayon::prelude::*;

use super::mean;

/// Pairs of views half a turn apart, which are mirror images about the axis.
pub(super) struct Mirror {
    pairs: Vec<[Array1<f64>; 2]>,
    bins: usize,
}

impl Mirror {
    /// Pairs that are compared, at most. More add time and little else.
    const PAIRS: usize = 48;

    pub fn new(sinogram: ArrayView2<f64>, angles_deg: &[f64]) -> Option<Self> {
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

    /// Under attenuation a single pair can match anywhere, but many pairs cannot.
    pub fn is_trustworthy(&self) -> bool {
        self.pairs.len() >= 8
    }

    /// [`Self::mismatch`] at the half bin that is nearest an axis.
    pub fn mismatch_at(&self, centre_bin: f64) -> f64 {
        self.mismatch(((2.0 * centre_bin).round() as usize).min(2 * self.bins - 2))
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
    pub fn best(&self) -> Option<(f64, f64)> {
        // A short overlap can match by chance, the more easily the fewer pairs there are.
        let margin = if self.is_trustworthy() { self.bins / 16 } else { self.bins / 2 };
        let scores: Vec<_> = (margin..2 * self.bins - 1 - margin)
            .into_par_iter()
            .map(|doubled| self.mismatch(doubled))
            .collect();
        let (index, &[before, best, after]) =
            scores.array_windows::<3>().enumerate().min_by(|a, b| a.1[1].total_cmp(&b.1[1]))?;
        let vertex = 0.5 * (before - after) / (before - 2.0 * best + after);
        let limit = if self.is_trustworthy() { 0.3 } else { 0.005 };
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
