//! Linear attenuation coefficients, in 1/cm.

use ndarray::Array3;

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

/// The value of a map's soft tissue: the median of what is well above its air and lung.
pub(crate) fn typical_tissue(map: &Array3<f64>) -> f64 {
    let mut values: Vec<_> = map.iter().copied().filter(|&value| value > 0.0).collect();
    values.sort_unstable_by(f64::total_cmp);
    let Some(&dense) = values.get(values.len() * 49 / 50) else { return 0.0 };
    values[(values.partition_point(|&value| value < 0.33 * dense) + values.len()) / 2]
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
}
