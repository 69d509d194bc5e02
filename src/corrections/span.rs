//! Whether PET sinograms still hold the number of ring pairs that were summed in each.
//!
//! With a span of 3 or more, neighbouring sinograms sum different numbers of pairs, such as 1, 2, 1, 2.
//! Raw counts follow that pattern. Normalised ones do not, and only the data tell which they are.

use ndarray::{Array1, ArrayView3, Axis};

use crate::geometry::PetScanner;

/// The pairs of each sinogram, if the counts follow them and the factors do not. They must then be
/// multiplied into the factors, or the image's planes will alternate.
pub fn missing_ring_pairs(
    scanner: &PetScanner,
    counts: ArrayView3<f64>,
    factors: Option<ArrayView3<f64>>,
) -> Option<Array1<f64>> {
    let pairs = Array1::from_iter(scanner.ring_pairs().into_iter().map(|pairs| pairs as f64));
    if pairs.iter().all(|&count| count == pairs[0]) {
        return None;
    }
    let totals = |array: ArrayView3<f64>| array.sum_axis(Axis(0)).sum_axis(Axis(1));
    let flat = Array1::ones(pairs.len());
    let exposures = factors.map_or(flat.clone(), totals);
    let follow_pairs = |totals: &Array1<f64>, exposures: &Array1<f64>| {
        is_better(scanner, totals, &(exposures * &pairs), exposures)
    };
    // Where the counts are too few or too uneven to show it, whole numbers are taken to be raw.
    let are_raw = || {
        counts.iter().all(|count| count.fract() == 0.0)
            && follow_pairs(&exposures, &flat) != Some(true)
    };
    follow_pairs(&totals(counts), &exposures).unwrap_or_else(are_raw).then_some(pairs)
}

/// Whether `totals` follow one pattern from sinogram to sinogram more closely than another, if they
/// show that beyond doubt.
fn is_better(
    scanner: &PetScanner,
    totals: &Array1<f64>,
    pattern: &Array1<f64>,
    other: &Array1<f64>,
) -> Option<bool> {
    let mut gains = Vec::new();
    let mut first = 0;
    for segment in &scanner.segments {
        for middle in first + 1..first + segment.positions - 1 {
            // The activity changes slowly, so a sinogram should lie midway between its neighbours.
            let misfit = |pattern: &Array1<f64>| {
                let [before, own, after] =
                    [middle - 1, middle, middle + 1].map(|at| totals[at] / pattern[at]);
                let between = 0.5 * (before + after);
                (own - between).abs() / (own.abs() + between.abs())
            };
            let weight = (totals[middle - 1] + totals[middle] + totals[middle + 1]).abs().sqrt();
            gains.push(weight * (misfit(other) - misfit(pattern)));
        }
        first += segment.positions;
    }
    gains.retain(|gain| gain.is_finite());
    // Without a true difference, the sum is as likely to go either way.
    let sum: f64 = gains.iter().sum();
    let spread = gains.iter().map(|gain| gain * gain).sum::<f64>().sqrt();
    (sum.abs() > 2.0 * spread).then_some(sum > 0.0)
}
