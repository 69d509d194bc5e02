//! How noisy a scan is, which the data show even if they are not counts.

use ndarray::ArrayView3;

use crate::corrections::{quantile, spread_indices};

/// The median of χ² with one degree of freedom.
const CHI_SQUARED_MEDIAN: f64 = 0.455;

/// The noise, from the differences between neighbouring views. Medians keep faults out of it, and
/// the body's own changes can only make it larger.
#[derive(Clone, Copy, Debug)]
pub(in crate::corrections) struct Noise {
    /// The variance over the mean: 1 for counts, and k for counts that were multiplied by k.
    pub count_size: f64,
    /// The least difference that was seen, which for counts is one.
    pub least_step: f64,
    /// A usual difference among the bins with the least signal.
    pub in_faint_bins: f64,
}

impl Noise {
    /// `order` has the views by their angles, or is empty.
    pub fn of(counts: ArrayView3<f64>, order: &[usize]) -> Self {
        let (views, slices, bins) = counts.dim();
        let pair = |index: usize| {
            let (place, slice, bin) =
                (index / (slices * bins), index / bins % slices, index % bins);
            [place, place + 1]
                .map(|place| counts[[*order.get(place).unwrap_or(&place), slice, bin]])
        };
        let len = views.saturating_sub(1) * slices * bins;
        let is_lit = |pair: &[f64; 2]| *pair != [0.0; 2];
        let mut pairs = Vec::from_iter(spread_indices(len, 10_000).map(pair).filter(is_lit));
        if pairs.len() < 100 {
            pairs = spread_indices(len, 2_000_000).map(pair).filter(is_lit).collect();
        }
        Self::of_pairs(&pairs)
    }

    /// From pairs of values whose means are about equal.
    pub fn of_pairs(pairs: &[[f64; 2]]) -> Self {
        let size = |[a, b]: &[f64; 2]| a.abs() + b.abs();
        let step = |[a, b]: &[f64; 2]| (a - b).abs();
        let unequal = || pairs.iter().filter(|pair| step(pair) > 0.0);
        let least_step = unequal().map(step).reduce(f64::min).unwrap_or(0.0);
        // Given their sum, two Poisson counts differ with a variance that equals it.
        let squares = pairs.iter().map(|pair| step(pair) * (step(pair) / size(pair))).collect();
        let faint = quantile(unequal().map(size).collect(), 0.25);
        let faint_steps = unequal().filter(|pair| size(pair) <= faint).map(step).collect();
        Self {
            count_size: (quantile(squares, 0.5) / CHI_SQUARED_MEDIAN).max(least_step),
            least_step,
            in_faint_bins: quantile(faint_steps, 0.5),
        }
    }
}
