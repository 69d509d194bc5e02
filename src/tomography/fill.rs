//! Whole sinograms, for the methods that cannot leave a bin out.

use ndarray::{Array3, ArrayView3, ArrayViewMut1, Axis, Zip};

/// `values / factors`, both `[view, slice, bin]`. A bin whose factor is 0 is interpolated along its
/// row, or if the whole row is left out, between the views on either side.
pub(crate) fn divide_and_fill(mut values: Array3<f64>, factors: ArrayView3<f64>) -> Array3<f64> {
    Zip::from(&mut values).and_broadcast(factors).for_each(|value, &factor| {
        *value = if factor > 0.0 { *value / factor } else { f64::NAN };
    });
    if factors.iter().any(|&factor| factor <= 0.0) {
        for axis in [2, 0] {
            values.lanes_mut(Axis(axis)).into_iter().for_each(interpolate);
        }
        values.mapv_inplace(|value| if value.is_nan() { 0.0 } else { value });
    }
    values
}

/// Replaces each run of NaN by a straight line, or at an end by the nearest value.
fn interpolate(mut line: ArrayViewMut1<f64>) {
    let known = Vec::from_iter((0..line.len()).filter(|&index| !line[index].is_nan()));
    let (Some(&first), Some(&last)) = (known.first(), known.last()) else { return };
    for &[before, after] in known.array_windows() {
        for index in before + 1..after {
            let share = (index - before) as f64 / (after - before) as f64;
            line[index] = line[before] + share * (line[after] - line[before]);
        }
    }
    for index in (0..first).chain(last + 1..line.len()) {
        line[index] = line[index.clamp(first, last)];
    }
}
