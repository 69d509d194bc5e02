//! Bins that are no measurements are left out, and the image is as if they had never been taken.

use ndarray::{Array3, s};
use recon::corrections::bins::{Detector, Fault, Faults};

use crate::bodies::*;
use crate::support::*;

fn clean(seed: u64) -> (Setup, Array3<f64>) {
    let setup = Setup::new(57, 360.0, 10.0, [3, 45]);
    let mut body = Body::random(Kind::Torso, 1.0, &mut seeded(seed));
    body.semi_axes = [0.8, 0.74];
    let counts = counts(&body.project(&setup), 1e6, seed);
    (setup, counts)
}

type Damage = fn(&mut Array3<f64>);

const DAMAGES: [(Fault, Damage); 13] = [
    (Fault::WildValue, |scan| scan[[20, 1, 30]] = -32768.0),
    (Fault::WildValue, |scan| scan[[3, 0, 2]] = -1e30),
    (Fault::WildValue, |scan| scan[[56, 2, 19]] = 65535.0),
    (Fault::EmptyFrame, |scan| scan.slice_mut(s![11, .., ..]).fill(0.0)),
    (Fault::EmptyFrame, |scan| scan.slice_mut(s![45.., .., ..]).fill(0.0)),
    (Fault::DeadElement, |scan| scan.slice_mut(s![.., .., 14..16]).fill(0.0)),
    (Fault::DeadElement, |scan| scan.slice_mut(s![.., 1, 29]).fill(0.0)),
    (Fault::HotElement, |scan| scan.slice_mut(s![.., 2, 33]).map_inplace(|count| *count += 3e3)),
    (Fault::HotElement, |scan| {
        scan.slice_mut(s![.., .., 7..11]).map_inplace(|count| *count += 4e3)
    }),
    (Fault::HotElement, |scan| scan.slice_mut(s![.., 0, 0]).map_inplace(|count| *count += 900.0)),
    (Fault::HotElement, |scan| scan.slice_mut(s![.., 1, 22]).fill(65535.0)),
    (Fault::WildValue, |scan| scan.slice_mut(s![8..10, 1, 12]).fill(65535.0)),
    (Fault::WildValue, |scan| scan.slice_mut(s![30, .., ..]).map_inplace(|count| *count *= 20.0)),
];

#[test]
fn each_fault_is_found_and_nothing_else() {
    for seed in 0..6 {
        let (setup, clean) = clean(seed);
        let detector = Detector {
            angles_deg: &setup.angles_deg,
            axis_bin: Some(setup.middle()),
            ..Detector::default()
        };
        for (number, (fault, damage)) in DAMAGES.iter().enumerate() {
            // The bins that the damage touches are those that it changes in any scan.
            let (mut scan, mut touched) = (clean.clone(), Array3::from_elem(clean.dim(), 0.5));
            damage(&mut scan);
            damage(&mut touched);
            let faults = Faults::find(scan.view(), None, &detector);
            let agrees = |(bin, &value): ((usize, usize, usize), &f64)| {
                faults.contains(bin.into()) == (value != 0.5)
            };
            assert!(touched.indexed_iter().all(agrees), "seed {seed}, damage {number}");
            assert_eq!(faults.count(*fault), faults.total(), "seed {seed}, damage {number}");
        }
    }
}

#[test]
fn the_image_is_that_of_the_other_bins() {
    let (folder, (_, mut scan)) = (Folder::new(), clean(0));
    let mut factors = Array3::from_elem(scan.dim(), 1.0);
    folder.save("clean.npy", &scan);
    for (_, damage) in [DAMAGES[0], DAMAGES[3], DAMAGES[5]] {
        damage(&mut scan);
        damage(&mut factors);
    }
    factors.mapv_inplace(|factor| f64::from(factor == 1.0));
    folder.save("y.npy", &scan);
    folder.save("f.npy", &factors);
    let left_out = factors.len() - factors.sum() as usize;

    let geometry = "--arc 360 --start-angle 10 --iterations 10";
    let expected = folder.image(&format!("clean.npy {geometry} --factors f.npy"));
    for backend in backends() {
        let facts = folder.run(&format!("y.npy {geometry} --backend {backend} -o a.npy"));
        assert_eq!(facts["faulty_bins"], left_out);
        assert_close!(&folder.load("a.npy"), &expected, 1e-4, "{backend}");
    }
    let [_, remarks] = folder.says(&format!("y.npy {geometry} -o a.npy"));
    let phrases = [&left_out.to_string(), "dead", "empty", "wild", "--keep-bins"];
    assert!(phrases.iter().all(|phrase| remarks.contains(phrase)), "{remarks}");

    assert_eq!(folder.run(&format!("y.npy {geometry} --keep-bins -o a.npy"))["faulty_bins"], 0);
    assert!(difference(&folder.load("a.npy"), &expected) > 0.1);
}

#[test]
fn padding_is_told_from_the_zeros_beside_a_body() {
    let (folder, setup) = (Folder::new(), Setup::new(30, 360.0, 0.0, [9, 41]));
    let faulty_bins = |frames: &Array3<f64>| {
        save_spect(&folder, "y", &setup, 8.0, frames);
        folder.run("y.hs --iterations 8 -o a.npy")["faulty_bins"].clone()
    };
    let small = Body::uniform([0.0; 2], [0.6, 0.5], 0.0);
    assert_eq!(faulty_bins(&counts(&small.project(&setup), 1e7, 1)), 0);

    let mut padded = counts(&Body::uniform([0.0; 2], [1.3, 1.2], 0.0).project(&setup), 1e7, 2);
    padded.slice_mut(s![.., .., ..4]).fill(0.0);
    padded.slice_mut(s![.., .., 37..]).fill(0.0);
    assert_eq!(faulty_bins(&padded), 30 * 9 * 8);
}
