//! Data that contradict a default stop the run, and honest data never do.

use ndarray::{Array2, Axis};
use rand::RngExt;
use rand::seq::IndexedRandom;
use recon::geometry::even_angles_deg;
use recon::tomography::consistency::*;

use crate::support::*;

/// How a simulated scan departs from the ideal.
#[derive(Clone, Copy, Debug)]
struct Faults {
    offset_bins: f64,
    /// Over the detector's half width.
    attenuation: f64,
    /// The object's size over the detector's.
    zoom: f64,
    counts: f64,
}

const CLEAN: Faults = Faults { offset_bins: 0.0, attenuation: 0.0, zoom: 1.0, counts: 1e7 };

/// A random ellipse with hot spots, ray traced. Returns the sinogram and its angles.
fn scan(seed: u64, faults: Faults) -> (Array2<f64>, Vec<f64>) {
    let random = &mut seeded(seed);
    let (views, bins) = (random.random_range(32..100), random.random_range(40..100));
    let arc = *[180.0, 360.0].choose(random).unwrap();
    let angles = even_angles_deg(views, arc, random.random_range(0.0..360.0), false);
    let [a, b, x0, y0] = [0.25..0.7, 0.25..0.7, -0.1..0.1, -0.1..0.1]
        .map(|range| faults.zoom * random.random_range(range));
    let spots = [(); 3].map(|()| {
        [-0.7..0.7, -0.7..0.7, 0.1..0.3, 0.0..12.0].map(|range| random.random_range(range))
    });
    let means = Array2::from_shape_fn((views, bins), |(view, bin)| {
        let (sin, cos) = angles[view].to_radians().sin_cos();
        let s = (bin as f64 - (bins as f64 - 1.0) / 2.0 - faults.offset_bins) * 2.0 / bins as f64;
        let step = faults.zoom / 40.0;
        (-40..40).map(|k| f64::from(k) * step).fold(0.0, |sum, t| {
            let (x, y) = ((s * cos - t * sin - x0) / a, (s * sin + t * cos - y0) / b);
            let hot = spots.iter().filter(|[u, v, r, _]| (x - u).powi(2) + (y - v).powi(2) < r * r);
            match x * x + y * y < 1.0 {
                true => {
                    sum * (1.0 - faults.attenuation * step)
                        + 1.0
                        + hot.map(|spot| spot[3]).sum::<f64>()
                }
                false => sum,
            }
        })
    });
    let mut counts = (&means * (faults.counts / means.sum())).insert_axis(Axis(1));
    recon::phantom::draw_counts(&mut counts, seed);
    (counts.remove_axis(Axis(1)), angles)
}

fn middle(sinogram: &Array2<f64>) -> f64 {
    (sinogram.ncols() as f64 - 1.0) / 2.0
}

#[test]
fn noise_attenuation_and_truncation_raise_no_alarm() {
    let mut alarms = Vec::new();
    for seed in 0..900 {
        let faults = Faults {
            attenuation: [0.0, 1.5, 4.0][seed % 3],
            zoom: [1.0, 1.6, 2.6][seed / 3 % 3],
            counts: [300.0, 1e4, 1e6, 1e9][seed / 9 % 4],
            ..CLEAN
        };
        let (sinogram, angles) = scan(seed as u64, faults);
        let view = sinogram.view();
        let wrong_centre = |centre: &f64| (centre - middle(&sinogram)).abs() > 1.5;
        let found = (
            looks_bins_first(view),
            open_beam_level(view),
            contradicted_centre(view, &angles, middle(&sinogram)),
            find_centre(view, &angles).filter(wrong_centre),
        );
        if found != (false, None, None, None) {
            alarms.push(format!(
                "{seed} {faults:?} {:?} {}: {found:?}",
                sinogram.dim(),
                angles[1] - angles[0]
            ));
        }
    }
    assert!(alarms.is_empty(), "{alarms:#?}");
}

#[test]
fn real_mistakes_are_found() {
    let mut found = [0; 4];
    for seed in 0..50 {
        let (sinogram, angles) = scan(seed, Faults { offset_bins: 2.7, ..CLEAN });
        let peak = sinogram.fold(0.0, |peak: f64, &value| peak.max(value));
        let intensity = sinogram.mapv(|value| 900.0 * (-1.5 * value / peak).exp());
        let centre = find_centre(sinogram.view(), &angles);
        found[0] += usize::from(looks_bins_first(sinogram.t()));
        found[1] += usize::from(open_beam_level(intensity.view()).is_some());
        found[2] +=
            usize::from(contradicted_centre(sinogram.view(), &angles, middle(&sinogram)).is_some());
        found[3] +=
            usize::from(centre.is_some_and(|bin| (bin - middle(&sinogram) - 2.7).abs() < 0.25));
    }
    assert!(found.iter().all(|&count| count >= 48), "{found:?}");
}

#[test]
fn the_command_names_the_option_and_believes_it() {
    let folder = Folder::new();
    let sinogram = fixture_array("scans/parallel/sinogram.npy");
    let expected = folder.image("@scans/parallel/sinogram.npy --arc 180");

    folder.save("turned.npy", &sinogram.t());
    folder.refuses("turned.npy --arc 180", 1, &["turned.npy", "--layout bins-first"]);
    assert_eq!(folder.image("turned.npy --arc 180 --layout bins-first"), expected);
    folder.run("turned.npy --arc 180 --layout views-first --centre 44.5");

    folder.save("raw.npy", &sinogram.mapv(|value| 5000.0 * (-value / 1000.0).exp()));
    folder.refuses("raw.npy --arc 180", 1, &["raw.npy", "transmitted", "--open-beam"]);
    assert_close!(&(folder.image("raw.npy --arc 180 --open-beam 5000") * 1000.0), &expected, 1e-5);
    folder.run("raw.npy --arc 180 --emission");

    folder.run("simulate --phantom torso.png --size 64 --centre 36.3 -o off.npy");
    folder.refuses("off.npy --arc 180", 1, &["off.npy", "--centre auto"]);
    assert_near!(number(&folder.run("off.npy --arc 180 --centre auto")["centre"]), 36.3, 0.1);
}

#[test]
fn noise_on_a_wide_detector_does_not_pass_for_attenuation() {
    let folder = Folder::new();
    folder.run(
        "simulate --phantom torso.png --size 713 --views 397 --counts 1e7 --centre 357.3 -o y.npy",
    );
    let found = folder.run("y.npy --arc 180 --centre auto --iterations 0 --size 9");
    assert_near!(number(&found["centre"]), 357.3, 0.3);
}
