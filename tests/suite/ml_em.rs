//! The update and its model, against independent answers.

use ndarray::{Array3, Axis, s};
use recon::backend::Cpu;
use recon::geometry::{ParallelBeam, even_angles_deg};
use recon::projector::System;
use recon::tomography::Measurement;

use crate::support::*;

#[test]
fn iterates_match_the_fixtures() {
    let folder = Folder::new();
    let mut engines = vec![("--precision f64".to_owned(), 1e-12)];
    engines.extend(backends().iter().map(|backend| (format!("--backend {backend}"), 1e-5)));
    for name in ["tomo", "tomo_boundary"] {
        let case = fixture_json(&format!("maths/{name}.json"));
        for (engine, tolerance) in &engines {
            for (iterations, expected) in case["iterates"].as_object().unwrap() {
                let facts = folder.run(&format!(
                    "@maths/{name}_Y.csv --matrix @maths/tomo_P.mtx --size 3x3 {engine} --iterations {iterations} -o a.npy"
                ));
                let image = folder.load("a.npy");
                assert_eq!(image.shape(), [3, 3]);
                for (pixel, expected) in image.iter().zip(numbers(expected)) {
                    assert_near!(pixel / expected, 1.0, *tolerance, "{name} {engine}");
                }
                let expected = number(&case["loglik_iterates"][iterations]);
                assert_near!(number(&facts["log_likelihood"]) / expected, 1.0, *tolerance);
            }
        }
    }
}

fn small_system() -> System {
    System::Parallel(ParallelBeam::new(even_angles_deg(14, 180.0, 0.0, false), 13))
}

#[test]
fn factors_background_and_shifts_follow_the_model() {
    let (folder, random) = (Folder::new(), &mut seeded(1));
    let [mut counts, mut factors, background] = [(); 3].map(|()| random_array([14, 3, 13], random));
    counts *= 20.0;
    counts[[3, 1, 4]] = -2.5;
    // A dead bin's value is no measurement, so it sets no shift.
    factors.slice_mut(s![.., .., 6]).fill(0.0);
    counts[[0, 2, 6]] = -99.0;
    for (name, array) in [("y.npy", &counts), ("f.npy", &factors), ("b.npy", &background)] {
        folder.save(name, array);
    }
    for backend in backends() {
        let facts = folder.run(&format!(
            "y.npy --arc 180 --factors f.npy --background b.npy --iterations 9 --backend {backend} -o a.npy"
        ));
        assert_eq!(numbers(&facts["shifts"]), [0.0, 2.5, 0.0]);
        let mut likelihood = 0.0;
        for (slice, shift) in [0.0, 2.5, 0.0].into_iter().enumerate() {
            let of = |array: &Array3<f64>| array.index_axis(Axis(1), slice).flatten().to_vec();
            let live = factors.mapv(|factor| f64::from(factor > 0.0));
            let reference = Reference {
                matrix: small_system().to_matrix().unwrap(),
                counts: of(&((&counts + shift) * &live)),
                factors: of(&factors),
                background: of(&((&background + shift) * &live)),
            };
            let expected = reference.ml_em(9);
            assert_close!(folder.load("a.npy").index_axis(Axis(0), slice), &expected, 1e-5);
            likelihood += reference.log_likelihood(&expected);
        }
        assert_near!(number(&facts["log_likelihood"]) / likelihood, 1.0, 1e-5);
    }
}

#[test]
fn scaling_the_data_scales_the_image_and_nothing_else() {
    let counts = random_array([14, 1, 13], &mut seeded(2));
    let solve = |scale: f64| {
        let scaled = &counts * scale;
        ml_em(&Cpu::<f32>::new(), &small_system(), Measurement::of(scaled.view()), 30) / scale
    };
    for power in [-200, -40, 90] {
        assert_eq!(solve(2f64.powi(power)), solve(1.0));
    }
}

#[test]
fn a_run_continues_from_its_own_output() {
    let folder = Folder::new();
    let scan = "@scans/parallel/sinogram.npy --arc 180";
    folder.run(&format!("{scan} --iterations 4 -o half.npy"));
    let continued = folder.image(&format!("{scan} --iterations 3 --start half.npy"));
    assert_eq!(continued, folder.image(&format!("{scan} --iterations 7")));
}

#[test]
fn zero_counts_give_a_zero_image() {
    let folder = Folder::new();
    folder.save("zeros.npy", &ndarray::Array2::zeros((20, 33)));
    for backend in backends() {
        let image = folder.image(&format!("zeros.npy --arc 180 --backend {backend}"));
        assert_eq!(image, ndarray::Array2::<f64>::zeros((33, 33)).into_dyn());
    }
}

#[test]
fn frames_of_a_users_matrix_are_independent() {
    let folder = Folder::new();
    let frames = random_array([1, 4, 3], &mut seeded(3)).remove_axis(Axis(0));
    folder.save("frames.npy", &frames);
    let images =
        folder.image("frames.npy --matrix @peers/matrix_csr.npz --size 2x2 --iterations 6");
    assert_eq!(images.shape(), [3, 2, 2]);
    let matrix = recon::io::read_matrix(&fixture("peers/matrix_csr.npz"), 4).unwrap();
    for (image, counts) in images.outer_iter().zip(frames.columns()) {
        assert_close!(image, &Reference::new(matrix.clone(), counts.to_vec()).ml_em(6), 1e-6);
    }
}
