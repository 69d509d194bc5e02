//! The axis from a body's outline, which absorption does not move.

use nalgebra::DVector;
use ndarray::{ArrayView1, ArrayView2, Axis, s};

use super::axis::Estimate;
use super::moments::Harmonics;
use super::{end_levels, mean};
use crate::corrections::{quantile, spread_indices};
use crate::geometry::is_full_circle;

/// An edge is placed no better than this, in bins, however many views agree.
const LEAST_DOUBT: f64 = 0.15;
/// Neighbouring views share their errors, so no more than this many count as independent.
const INDEPENDENT_VIEWS: f64 = 16.0;

/// The middle of a body's shadow changes sign with each half turn, so it is the axis plus odd harmonics
/// of the angle. That needs the whole body in nearly every view.
pub(super) fn estimate(sinogram: ArrayView2<f64>, angles_deg: &[f64]) -> Option<Estimate> {
    let (views, bins) = sinogram.dim();
    if views < 12 || bins < 16 {
        return None;
    }
    let profile = sinogram.mean_axis(Axis(0))?;
    let [left, right] = end_levels(profile.view());
    let baseline = left.min(right);
    let height = mean(profile.view()) - baseline;
    let sample = |index: usize| sinogram[[index / bins, index % bins]] - baseline;
    let lit = spread_indices(views * bins, 5000).map(sample).filter(|&value| value > 0.1 * height);
    let threshold = baseline + 0.15 * quantile(lit.collect(), 0.5);
    if !(height > 0.0 && left.max(right) - baseline < 0.1 * height && baseline < height) {
        return None;
    }

    let mut middles = Vec::new();
    let mut angles = Vec::new();
    for (view, &angle) in sinogram.outer_iter().zip(angles_deg) {
        let [low, high] = [view, view.slice(s![..;-1])].map(|view| edge(view, baseline, threshold));
        if let Some((low, high)) = low.zip(high) {
            middles.push(0.5 * (low + (bins - 1) as f64 - high));
            angles.push(angle);
        }
    }
    if 10 * middles.len() < 9 * views {
        return None;
    }

    let count = middles.len() as f64;
    let harmonics = Harmonics::new(&angles, 3);
    let constant = harmonics.residual(DVector::repeat(middles.len(), 1.0));
    let middles = harmonics.residual(DVector::from(middles));
    let centre_bin = constant.dot(&middles) / constant.norm_squared();
    let scatter = (middles - &constant * centre_bin).norm() / (count - 5.0).sqrt();
    let leverage = count.sqrt() / constant.norm();
    // Over less than a full turn, the harmonics that are left out pass for a part of the axis.
    let spread =
        if is_full_circle(&angles) { 3.0 / count.min(INDEPENDENT_VIEWS).sqrt() } else { 3.0 };
    let doubt = LEAST_DOUBT + spread * leverage * scatter;
    doubt.is_finite().then_some(Estimate { centre_bin, doubt })
}

/// Where a view first rises to half of the level just inside its edge. Each edge is measured against
/// its own level, because one may be much dimmer than the other.
fn edge(view: ArrayView1<f64>, baseline: f64, threshold: f64) -> Option<f64> {
    let depth = (view.len() / 100).max(2);
    let is_inside =
        |&bin: &usize| view.slice(s![bin..bin + depth]).iter().all(|&value| value > threshold);
    let first = (0..view.len() - 3 * depth).find(is_inside)?;
    let half = 0.5 * (baseline + mean(view.slice(s![first + depth..=first + 2 * depth])));
    let above = (first.saturating_sub(depth)..=first + 2 * depth).find(|&bin| view[bin] >= half)?;
    let below = above.checked_sub(1).filter(|&below| view[below] < half)?;
    Some(below as f64 + (half - view[below]) / (view[above] - view[below]))
}
