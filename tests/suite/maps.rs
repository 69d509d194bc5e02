//! An attenuation map is held against the body, and nothing is corrected twice.

use ndarray::{Array3, s};

use crate::bodies::*;
use crate::support::*;

const SIDE: usize = 51;
const PIXEL_MM: f64 = 8.0;
const HALF_WIDTH_MM: f64 = 0.5 * SIDE as f64 * PIXEL_MM;

/// A folder with `y.hs`, and a function that gives its map after a move in the image's x and y.
fn scanned_torso(seed: u64) -> (Folder, impl Fn([f64; 2]) -> Array3<f64>) {
    let (folder, setup) = (Folder::new(), Setup::new(45, 360.0, 20.0, [7, SIDE]));
    let mut body = Body::random(Kind::Torso, 0.015 * HALF_WIDTH_MM, &mut seeded(seed));
    body.semi_axes = body.semi_axes.map(|length| length.max(0.45));
    save_spect(&folder, "y", &setup, PIXEL_MM, &counts(&body.project(&setup), 5e5, seed));
    let map = move |[x_mm, y_mm]: [f64; 2]| {
        let mut moved = body.clone();
        moved.centre[0] += x_mm / HALF_WIDTH_MM;
        moved.centre[1] -= y_mm / HALF_WIDTH_MM;
        0.15 * moved.outline(7, SIDE)
    };
    (folder, map)
}

#[test]
fn a_map_60_mm_off_is_refused_with_the_move_that_mends_it() {
    for (seed, offset) in [(1, [60.0, 0.0]), (2, [0.0, -60.0]), (3, [-42.0, 43.0])] {
        let (folder, map) = scanned_torso(seed);
        folder.save("right.npy", &map([0.0; 2]));
        folder.save("off.npy", &map(offset));
        folder.refuses("y.hs --mu off.npy", 1, &["off.npy", "--map-shift", "--trust-mu"]);

        let refusal = folder.command("y.hs --mu off.npy").output().unwrap().stderr;
        let refusal = String::from_utf8(refusal).unwrap();
        let advice = refusal.split_once("--map-shift").unwrap().1[1..].split(' ').next().unwrap();
        for (found, offset) in advice.split(',').zip(offset) {
            assert_near!(found.parse().unwrap(), -offset, 10.0, "{refusal}");
        }

        let mended = format!("y.hs --mu off.npy --map-shift={},{},0", -offset[0], -offset[1]);
        assert_close!(&folder.image(&mended), &folder.image("y.hs --mu right.npy"), 0.03);
        folder.run("y.hs --mu off.npy --trust-mu --iterations 0");
    }
}

#[test]
fn lungs_metal_and_a_few_mm_are_accepted() {
    let (folder, map) = scanned_torso(4);
    let mut mu = map([5.0, -4.0]);
    mu.slice_mut(s![.., 20..31, 18..24]).fill(0.03);
    mu.slice_mut(s![.., 20..31, 27..33]).fill(0.03);
    mu.slice_mut(s![2..5, 25..27, 25..27]).fill(1.9);
    folder.save("mu.npy", &mu);
    assert!(folder.image("y.hs --mu mu.npy --energy 140 --iterations 2").sum() > 0.0);
}

#[test]
fn a_vial_beside_the_body_does_not_move_the_map() {
    let (folder, setup) = (Folder::new(), Setup::new(45, 360.0, 20.0, [7, SIDE]));
    let body = Body::uniform([0.0, -0.1], [0.7, 0.5], 0.015 * HALF_WIDTH_MM);
    let [of_body, of_vial] =
        [&body, &Body::uniform([0.1, 0.65], [0.06; 2], 0.0)].map(|each| each.project(&setup));
    folder.save("mu.npy", &(0.15 * body.outline(7, SIDE)));
    for share in [0.25, 0.7] {
        let means = &of_body + &of_vial * (share * of_body.sum() / of_vial.sum());
        save_spect(&folder, "y", &setup, PIXEL_MM, &counts(&means, 1e6, 1));
        assert_eq!(folder.run("y.hs --mu mu.npy --iterations 0")["faulty_bins"], 0);
    }
}

#[test]
fn a_moved_map_is_still_checked_for_its_unit_and_energy() {
    let (folder, map) = scanned_torso(5);
    for (scale, cause) in [(0.1, "other units"), (0.096 / 0.15, "another energy")] {
        folder.save("mu.npy", &(scale * map([40.0, 0.0])));
        folder.refuses("y.hs --mu mu.npy --energy 140 --map-shift=-40,0,0", 1, &[cause]);
        folder.refuses("y.hs --mu mu.npy --map-shift=-40,0,0", 1, &[cause, "--energy"]);
    }
}

#[test]
fn activity_needs_a_map_or_a_word_that_nothing_attenuates() {
    let (folder, map) = scanned_torso(6);
    folder.save("mu.npy", &map([0.0; 2]));
    let calibrated = "y.hs --calibration 90 --frame-duration 20 --iterations 5";
    folder.refuses(calibrated, 2, &["--calibration", "--mu none"]);
    let [in_air, corrected] =
        ["none", "mu.npy"].map(|mu| folder.image(&format!("{calibrated} --mu {mu}")).sum());
    assert!(corrected > 2.0 * in_air);

    let header = folder.text("y.hs") + "applied corrections := {attenuation}\n";
    folder.write("y.hs", header);
    folder.refuses(&format!("{calibrated} --mu mu.npy"), 1, &["already", "--trust-mu"]);
    assert_near!(folder.image(calibrated).sum() / in_air, 1.0, 1e-6);
}
