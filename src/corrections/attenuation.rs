//! Linear attenuation coefficients, in 1/cm.

use ndarray::Array3;

use super::{quantile, spread_indices, weighted_median};

/// Energies in keV, with μ/ρ in cm²/g of liquid water and of cortical bone (ICRU-44). They are from
/// Hubbell and Seltzer, NIST Standard Reference Database 126.
const NIST: [[f64; 3]; 14] = [
    [20.0, 0.8096, 4.001],
    [30.0, 0.3756, 1.331],
    [40.0, 0.2683, 0.6655],
    [50.0, 0.2269, 0.4242],
    [60.0, 0.2059, 0.3148],
    [80.0, 0.1837, 0.2229],
    [100.0, 0.1707, 0.1855],
    [150.0, 0.1505, 0.1480],
    [200.0, 0.1370, 0.1309],
    [300.0, 0.1186, 0.1113],
    [400.0, 0.1061, 0.09908],
    [500.0, 0.09687, 0.09022],
    [600.0, 0.08956, 0.08332],
    [800.0, 0.07865, 0.07308],
];
const BONE_DENSITY: f64 = 1.92;

/// The energies that the table covers.
pub const ENERGIES_KEV: std::ops::RangeInclusive<f64> = 20.0..=800.0;

/// μ of water and of bone, interpolated on logarithmic scales.
pub fn water_and_bone(energy_kev: f64) -> [f64; 2] {
    let above = NIST.partition_point(|row| row[0] < energy_kev).clamp(1, NIST.len() - 1);
    let (low, high) = (NIST[above - 1], NIST[above]);
    let share = (energy_kev / low[0]).ln() / (high[0] / low[0]).ln();
    [(1, 1.0), (2, BONE_DENSITY)]
        .map(|(column, density)| density * low[column] * (high[column] / low[column]).powf(share))
}

/// The bilinear rule: below 0 HU, tissue is air and water, and above, water and bone. The CT's beam
/// is taken as photons of 0.58 times its voltage, which is 70 keV at 120 kV.
pub fn from_hounsfield(energy_kev: f64, ct_kilovolts: f64) -> impl Fn(f64) -> f64 {
    let ([water, bone], [ct_water, ct_bone]) =
        (water_and_bone(energy_kev), water_and_bone(0.58 * ct_kilovolts.clamp(60.0, 160.0)));
    let bone_slope = ct_water * (bone - water) / (ct_bone - ct_water);
    move |units| (water + units / 1000.0 * if units < 0.0 { water } else { bone_slope }).max(0.0)
}

/// The value of a map's soft tissue, whatever its unit and however much lung or metal it has.
///
/// It is the median of the map's mass, in which air and lung weigh little. So that metal does not
/// weigh much either, no voxel counts for more than the upper quartile of the body.
pub fn typical_tissue(map: &Array3<f64>) -> f64 {
    let (_, rows, columns) = map.dim();
    let voxel =
        |index: usize| map[[index / (rows * columns), index / columns % rows, index % columns]];
    let mut values: Vec<f64> =
        spread_indices(map.len(), 50_000).map(voxel).filter(|&value| value > 0.0).collect();
    if values.len() < 1000 {
        // A small body in a large map needs every voxel.
        values = map.iter().copied().filter(|&value| value > 0.0).collect();
    }
    let densest = weighted_median(values.clone(), |value| value);
    let body = values.iter().copied().filter(|&value| value > 0.05 * densest).collect();
    let cap = quantile(body, 0.75);
    weighted_median(values, |value| value.min(cap))
}

/// How much of the attenuation along `paths` (each `∫μ`) some `factors` already hold: near 1 if all of
/// it, and near 0 for efficiencies alone. It is the slope of `−ln factor` on the path.
pub fn share_in_factors(paths: &Array3<f64>, factors: &Array3<f64>) -> f64 {
    let (_, slices, bins) = paths.dim();
    let place = |index: usize| [index / (slices * bins), index / bins % slices, index % bins];
    let points: Vec<_> = spread_indices(paths.len(), 20_000)
        .map(place)
        .filter(|&bin| factors[bin] > 0.0)
        .map(|bin| (paths[bin], -factors[bin].ln()))
        .collect();
    let mean =
        |of: &dyn Fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let (path, loss) = (mean(&|point| point.0), mean(&|point| point.1));
    let variance = mean(&|point| (point.0 - path).powi(2));
    // Efficiencies vary across the field by tens of percent, which a thin body's paths cannot outweigh.
    if variance > 0.3 * 0.3 {
        mean(&|point| (point.0 - path) * (point.1 - loss)) / variance
    } else {
        0.0
    }
}

/// The μ above which a voxel is part of the body. Even a lung that is full of air has a tenth of
/// tissue's, and a wall around it.
pub(super) fn least_tissue(map: &Array3<f64>) -> f64 {
    0.1 * typical_tissue(map)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hounsfield_units_give_the_usual_coefficients() {
        let (spect, pet) = (from_hounsfield(140.5, 120.0), from_hounsfield(511.0, 120.0));
        assert!(
            spect(-1024.0) == 0.0
                && (spect(0.0) - 0.1537).abs() < 1e-3
                && (spect(-500.0) - 0.0768).abs() < 1e-3
        );
        assert!((pet(0.0) - 0.096).abs() < 5e-4 && (pet(1000.0) - 0.145).abs() < 5e-3);
    }

    #[test]
    fn neither_lung_nor_metal_passes_for_soft_tissue() {
        for (other, tenths) in [(0.06, 6), (0.8, 1), (2.5, 1), (0.25, 2)] {
            let map = Array3::from_shape_fn((3, 20, 10), |(_, row, column)| match column {
                _ if row < 10 => 0.001,
                _ if column < tenths => other,
                _ => 0.15,
            });
            assert_eq!(typical_tissue(&map), 0.15, "{other}");
        }
    }
}
