//! What a gamma camera's frames say of the camera.

use std::ops::Range;

use ndarray::{Array3, Axis};

/// A line with this many counts cannot be next to an empty one by chance.
const MANY_COUNTS: f64 = 100.0;

/// The rows and the bins of `[view, row, bin]` that the detector covers. Lines at a frame's edge that
/// are empty in every view, beside lines with many counts, only pad it.
pub(crate) fn active_area(counts: &Array3<f64>) -> [Range<usize>; 2] {
    let frame = counts.sum_axis(Axis(0));
    [1, 0].map(|summed| {
        let totals = frame.sum_axis(Axis(summed)).to_vec();
        let padding = |totals: &mut dyn Iterator<Item = &f64>| {
            let lines: Vec<f64> = totals.copied().collect();
            let empty = lines.iter().take_while(|&&total| total == 0.0).count();
            // The first live line may be only partly on the detector, but a blurred edge rises far more steeply.
            let (first, second) =
                (lines.get(empty).unwrap_or(&0.0), lines.get(empty + 1).unwrap_or(&0.0));
            if first.max(*second) >= MANY_COUNTS && *first >= 0.1 * second { empty } else { 0 }
        };
        padding(&mut totals.iter())..totals.len() - padding(&mut totals.iter().rev())
    })
}
