//! Honest scans pass all three checks, however odd they are.

use ndarray::Array3;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use recon::geometry::{PetScanner, Segment};
use serde_json::Value;

use crate::bodies::*;
use crate::pet::save_scan;
use crate::support::*;

/// Water's attenuation in 1/cm.
const WATER_140_KEV: f64 = 0.15;
const WATER_511_KEV: f64 = 0.096;

/// A scan of a random body, with 10³ to 10⁸ counts. Every fifth body moves by up to two bins.
fn scan(seed: u64, mu: f64, setup: &mut Setup, random: &mut ChaCha8Rng) -> (Body, Array3<f64>) {
    let body = Body::random(Kind::ALL[seed as usize % Kind::ALL.len()], mu, random);
    if seed.is_multiple_of(5) {
        setup.drift_bins = [(); 2].map(|()| random.random_range(-1.4..1.4));
    }
    let total = 10f64.powf(random.random_range(3.0..8.0));
    let counts = counts(&body.project(setup), total, seed);
    (body, counts)
}

fn random_setup(rows: usize, most_bins: usize, random: &mut ChaCha8Rng) -> (Setup, f64) {
    let views = *[16, 24, 32, 45, 60, 64, 90, 121].choose(random).unwrap();
    let arc = *[180.0, 360.0].choose(random).unwrap();
    let start = f64::from(random.random_range(0..360));
    (Setup::new(views, arc, start, [rows, random.random_range(33..most_bins)]), arc)
}

/// The option for a map of the body, which is saved, if the body attenuates.
fn map(folder: &Folder, body: &Body, water: f64, [slices, side]: [usize; 2]) -> &'static str {
    folder.save("mu.npy", &(water * body.outline(slices, side)));
    if body.mu > 0.0 { "--mu mu.npy" } else { "" }
}

/// Runs the command that `prepare` gives for each seed, and asserts that no check acts.
fn assert_all_pass(count: u64, prepare: impl Fn(&Folder, u64, &mut ChaCha8Rng) -> String) {
    let folder = Folder::new();
    let alarm = |seed: u64| {
        let arguments = prepare(&folder, seed, &mut seeded(seed));
        let run = format!("{arguments} --iterations 0 --json -o a.npy");
        let output = folder.command(&run).output().unwrap();
        let passes = output.status.success()
            && serde_json::from_slice::<Value>(&output.stdout).unwrap()["faulty_bins"] == 0;
        (!passes)
            .then(|| format!("{seed}, {arguments}: {}", String::from_utf8_lossy(&output.stderr)))
    };
    let alarms = Vec::from_iter((0..count).filter_map(alarm));
    assert!(alarms.is_empty(), "{alarms:#?}");
}

#[test]
fn eighty_sinograms() {
    assert_all_pass(80, |folder, seed, random| {
        let (mut setup, arc) = random_setup(*[1, 1, 5].choose(random).unwrap(), 130, random);
        let mu = *[0.0, 0.0, 1.5, 3.5].choose(random).unwrap();
        let (_, counts) = scan(seed, mu, &mut setup, random);
        folder.save("y.npy", &(counts * *[1.0, 1.0, 0.37, 500.0].choose(random).unwrap()));
        format!("y.npy --arc {arc} --start-angle {}", setup.angles_deg[0])
    });
}

#[test]
fn seventy_spect_scans() {
    assert_all_pass(70, |folder, seed, random| {
        let (mut setup, _) = random_setup(random.random_range(4..12), 70, random);
        let width_mm = random.random_range(280.0..520.0);
        let mu = WATER_140_KEV * width_mm / 20.0 * f64::from(random.random_bool(0.5));
        let (body, counts) = scan(seed, mu, &mut setup, random);
        save_spect(folder, "y", &setup, width_mm / setup.bins as f64, &counts);
        format!("y.hs {}", map(folder, &body, WATER_140_KEV, [setup.rows, setup.bins]))
    });
}

#[test]
fn fifty_pet_scans() {
    let scanner = PetScanner {
        rings: 7,
        detectors: 96,
        radius_mm: 250.0,
        ring_spacing_mm: 10.0,
        view_offset_deg: 0.0,
        views: 48,
        bins: 41,
        arc_corrected_bin_mm: Some(7.0),
        default_bin_mm: 7.0,
        segments: vec![Segment { ring_differences: [0, 0], positions: 7 }],
    };
    assert_all_pass(50, |folder, seed, random| {
        // PET's y runs the other way, and so do its angles.
        let mut setup = Setup { is_coincidence: true, ..Setup::new(48, -180.0, 0.0, [7, 41]) };
        let mu = WATER_511_KEV * 41.0 * 7.0 / 20.0 * f64::from(random.random_bool(0.5));
        let (body, counts) = scan(seed, mu, &mut setup, random);
        save_scan(folder, "y.hs", &scanner, &counts);
        format!("y.hs --size 41 {}", map(folder, &body, WATER_511_KEV, [13, 41]))
    });
}

/// Subtracting randoms, or taking a logarithm, leaves noise of both signs where there is no body.
#[test]
fn sinograms_with_noise_of_both_signs() {
    assert_all_pass(36, |folder, seed, random| {
        let (mut setup, arc) = random_setup(*[1, 4].choose(random).unwrap(), 200, random);
        let (_, trues) = scan(seed, 0.0, &mut setup, random);
        let flat = Array3::ones(trues.dim());
        let randoms = trues.sum() * random.random_range(0.05..2.0);
        let noise = counts(&flat, randoms, seed + 100) - counts(&flat, randoms, seed + 200);
        folder.save("y.npy", &((trues + noise) * *[1.0, 0.013].choose(random).unwrap()));
        format!("y.npy --arc {arc} --start-angle {}", setup.angles_deg[0])
    });
}
