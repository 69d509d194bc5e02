//! Data that contradict their geometry stop the run, and honest data never do.

use ndarray::{Array2, Axis};
use rand::RngExt;
use rand::seq::IndexedRandom;
use recon::corrections::geometry::*;

use crate::bodies::*;
use crate::support::*;

/// A sinogram of a random body, over half a turn or a whole one.
fn scan(seed: u64, kind: Kind, mu: f64, total: f64, offset_bins: f64) -> (Array2<f64>, Setup) {
    let random = &mut seeded(seed);
    let (views, bins) = (random.random_range(32..100), random.random_range(40..100));
    let arc = *[180.0, 360.0].choose(random).unwrap();
    let start = random.random_range(0.0..360.0);
    let setup = Setup { offset_bins, ..Setup::new(views, arc, start, [1, bins]) };
    let means = Body::random(kind, mu, random).project(&setup);
    (counts(&means, total, seed).remove_axis(Axis(1)), setup)
}

#[test]
fn noise_attenuation_and_truncation_raise_no_alarm() {
    let mut alarms = Vec::new();
    for seed in 0..900 {
        let kind = [Kind::Torso, Kind::OffCentre, Kind::Truncated][seed / 3 % 3];
        let (mu, total) = ([0.0, 1.5, 4.0][seed % 3], [300.0, 1e4, 1e6, 1e9][seed / 9 % 4]);
        let (sinogram, setup) = scan(seed as u64, kind, mu, total, 0.0);
        let (view, angles) = (sinogram.view(), &setup.angles_deg);
        let others = [0.5, 2.0].map(|scale| angles.iter().map(|angle| scale * angle).collect());
        let found = (
            looks_bins_first(view),
            open_beam_level(view),
            contradiction(view, angles, &others, Some(setup.middle())),
            find_centre(view, angles).filter(|centre| (centre - setup.middle()).abs() > 1.5),
        );
        if found != (false, None, None, None) {
            alarms.push(format!("{seed} {kind:?} μ {mu}, {total} counts: {found:?}"));
        }
    }
    assert!(alarms.is_empty(), "{alarms:#?}");
}

#[test]
fn real_mistakes_are_found() {
    let mut found = [0; 4];
    for seed in 0..50 {
        let (sinogram, setup) = scan(seed, Kind::Torso, 0.0, 1e7, 2.7);
        let peak = sinogram.fold(0.0, |peak: f64, &value| peak.max(value));
        let intensity = sinogram.mapv(|value| 900.0 * (-1.5 * value / peak).exp());
        let centre = find_centre(sinogram.view(), &setup.angles_deg);
        let objection =
            contradiction(sinogram.view(), &setup.angles_deg, &[], Some(setup.middle()));
        found[0] += usize::from(looks_bins_first(sinogram.t()));
        found[1] += usize::from(open_beam_level(intensity.view()).is_some());
        found[2] += usize::from(matches!(objection, Some(Contradiction::Axis { .. })));
        found[3] +=
            usize::from(centre.is_some_and(|bin| (bin - setup.middle() - 2.7).abs() < 0.25));
    }
    assert!(found.iter().all(|&count| count >= 48), "{found:?}");
}

#[test]
fn the_axis_is_found_in_a_body_that_absorbs_its_own_photons() {
    for seed in 0..20 {
        let setup = Setup { offset_bins: -3.4, ..Setup::new(91, 360.0, 0.0, [1, 77]) };
        let means = Body::random(Kind::Torso, 3.0, &mut seeded(seed)).project(&setup);
        let sinogram = counts(&means, 1e6, seed).remove_axis(Axis(1));
        let centre = find_centre(sinogram.view(), &setup.angles_deg).unwrap();
        assert_near!(centre, setup.middle() - 3.4, 0.4, "seed {seed}");
    }
}

#[test]
fn a_wrong_arc_or_unit_is_refused_with_its_cure() {
    let (folder, body) = (Folder::new(), Body::random(Kind::OffCentre, 0.5, &mut seeded(3)));
    for (arc, stated) in [(180.0, 360.0), (360.0, 180.0)] {
        let setup = Setup::new(63, arc, 0.0, [3, 55]);
        let scan = counts(&body.project(&setup), 1e6, 1);
        folder.save("y.npy", &scan);
        save_spect(&folder, "y", &Setup::new(63, stated, 0.0, [3, 55]), 6.0, &scan);
        let cure = format!("--arc {arc}");
        for run in [&format!("y.npy --arc {stated}"), "y.hs"] {
            folder.refuses(run, 1, &[&cure, "times smaller", "--trust-geometry"]);
            folder.run(&format!("{run} --trust-geometry --iterations 0"));
        }
        folder.run(&format!("y.hs {cure} --iterations 0"));

        folder.save("degrees.npy", &ndarray::arr1(&setup.angles_deg));
        folder.save("radians.npy", &ndarray::arr1(&setup.angles_deg).to_radians());
        folder.refuses("y.npy --angles radians.npy --degrees", 1, &["--radians in place"]);
        folder.refuses("y.npy --angles degrees.npy --radians", 1, &["--radians"]);
        folder.run("y.npy --angles radians.npy --radians --iterations 0");
    }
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
