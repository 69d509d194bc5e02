//! Views that were never taken, as when a scan is stopped early or a head fails.

use rayon::prelude::*;

use super::{Fault, Noise, STRAY_SHARE, Scan, Tally};
use crate::corrections::quantile;
use crate::geometry::is_full_circle;

/// The logarithm of a chance that is too small to believe: one in a billion.
const LOG_OF_NO_CHANCE: f64 = -21.0;

pub(super) fn mark_empty(scan: &mut Scan) {
    let (_, slices, bins) = scan.counts.dim();
    let sum = |view: usize, columns: std::ops::Range<usize>| -> Tally {
        let row = |slice| columns.clone().map(|bin| scan.tally([view, slice, bin])).sum();
        (0..slices).map(row).sum()
    };
    let mut views: Vec<(usize, Tally)> =
        scan.order.par_iter().with_min_len(4).map(|&view| (view, sum(view, 0..bins))).collect();
    views.retain(|(_, total)| total.is_measured());
    let bright = quantile(views.iter().map(|(_, total)| total.counts).collect(), 0.9);
    let is_empty = |(_, total): &(usize, Tally)| total.counts.abs() <= STRAY_SHARE * bright;
    let Some(first_lit) = views.iter().position(|view| !is_empty(view)) else { return };
    let is_circle = is_full_circle(scan.detector.angles_deg);
    if is_circle {
        views.rotate_left(first_lit);
    }

    // A point source makes single bins look noisy, and leaves the totals steady.
    let lit = Vec::from_iter(views.iter().filter(|view| !is_empty(view)).map(|view| view.1.counts));
    let of_totals = Noise::of_pairs(&Vec::from_iter(lit.array_windows().copied())).count_size;
    let count_size = scan.noise.count_size.min(of_totals.max(scan.noise.least_step));

    let runs = Vec::from_iter(views.chunk_by(|a, b| is_empty(a) == is_empty(b)));
    let mut empty = Vec::new();
    for (number, run) in runs.iter().enumerate().filter(|(_, run)| is_empty(&run[0])) {
        let before = number.checked_sub(1).map_or(&[][..], |number| runs[number]);
        let after = runs.get(number + 1).or(runs.first().filter(|_| is_circle));
        let before = before.iter().rev().take(2).map(|beside| (beside.0, run[0].0));
        let after = after.into_iter().copied().flatten().take(2);
        let witnesses = before.chain(after.map(|beside| (beside.0, run[run.len() - 1].0)));

        // Counts near the detector's ends may have moved off it, so only the others bear witness.
        let mut expected = Vec::new();
        for (beside, nearest) in witnesses {
            let turn = scan.detector.angles_deg[beside] - scan.detector.angles_deg[nearest];
            let moves = 1.5 * bins as f64 * (0.5 * turn.to_radians()).sin().abs();
            let margin = (moves as usize + 1).min(3 * bins / 8);
            let inner = margin..bins - margin;
            expected.push(sum(beside, inner.clone()).expects(sum(nearest, inner))[0]);
        }
        let (witnesses, counts) = (expected.len() as f64, expected.iter().sum::<f64>());
        // This is the chance that all of these counts would miss the nearest of the empty views.
        let missed = (run.len() as f64).min(0.5 * witnesses);
        let log_chance = -counts / count_size * (missed / witnesses).ln_1p();
        let is_dark =
            |(_, total): &(usize, Tally)| total.counts <= STRAY_SHARE * counts / witnesses;
        if log_chance < LOG_OF_NO_CHANCE && run.iter().all(is_dark) {
            empty.extend(run.iter().map(|&(view, _)| view));
        }
    }
    for view in empty {
        scan.mark([view..view + 1, 0..slices, 0..bins], Fault::EmptyFrame);
    }
}
