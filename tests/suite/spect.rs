//! The SPECT projector, against closed forms and peers.

use std::sync::Arc;

use ndarray::{Array1, Array3, ArrayD, ArrayView2, Axis, s};
use recon::backend::Cpu;
use recon::geometry::{Blur, SpectCamera, SpectView};
use recon::projector::{Spect, System};

use crate::support::*;

const BLUR: Blur = Blur { face_mm: 1.5, slope: 0.03, intrinsic_mm: 1.0 };

fn camera(
    angles: impl IntoIterator<Item = f64>,
    [rows, bins]: [usize; 2],
    radius_mm: f64,
) -> SpectCamera {
    let views = angles
        .into_iter()
        .map(|angle_deg| SpectView { angle_deg, radius_mm, offset_mm: 0.0 })
        .collect();
    SpectCamera::new(views, [rows, bins], [3.0, 4.0])
}

fn project(spect: Spect, image: &Array3<f64>) -> Array3<f64> {
    System::Spect(Arc::new(spect))
        .projector(&Cpu::<f64>::new(), image.dim().0)
        .unwrap()
        .project(image.view())
        .unwrap()
}

/// The mean and variance along one axis of a frame.
fn moments(frame: ArrayView2<f64>, axis: usize) -> (f64, f64) {
    let profile = frame.sum_axis(Axis(1 - axis)) / frame.sum();
    let places = Array1::range(0.0, profile.len() as f64, 1.0);
    let mean = places.dot(&profile);
    (mean, (places - mean).pow2().dot(&profile))
}

#[test]
fn a_point_has_its_place_its_width_and_its_attenuation() {
    for bins in [48, 49] {
        let (camera, middle) = (
            camera(
                (0..23).map(|view| 15.0 * f64::from(view) + f64::from(view % 3)),
                [41, bins],
                130.0,
            ),
            (bins as f64 - 1.0) / 2.0,
        );
        let (mut point, x, y) =
            (Array3::zeros((41, bins, bins)), 4.0 * (33.0 - middle), 4.0 * (17.0 - middle));
        point[[20, 17, 33]] = 1.0;
        // A disc of water, with each voxel's share of it.
        let water = Array3::from_shape_fn(point.dim(), |(_, row, column)| {
            0.15 * (20.5 - f64::hypot(row as f64 - middle, column as f64 - middle)).clamp(0.0, 1.0)
        });
        let frames = project(
            Spect { camera: camera.clone(), blur: Some(BLUR), attenuation_per_cm: Some(water) },
            &point,
        );
        for (frame, view) in frames.outer_iter().zip(&camera.views) {
            let (sin, cos) = view.angle_deg.to_radians().sin_cos();
            let (across, toward) = (-x * cos + y * sin, x * sin + y * cos);
            let ((row, axial), (bin, transverse), sigma) =
                (moments(frame, 0), moments(frame, 1), BLUR.sigma_mm(130.0 - toward));
            assert_near!(row, 20.0, 1e-6);
            assert_near!(bin, middle + across / 4.0, 0.06);
            assert_near!(transverse, (sigma / 4.0).powi(2), 0.25);
            assert_near!(axial, (sigma / 3.0).powi(2), 0.25);
            let depth_cm = 0.1 * (f64::sqrt(80.0 * 80.0 - across * across) - toward);
            assert_near!(frame.sum() / (-0.15 * depth_cm).exp(), 1.0, 0.015);
        }
    }
}

#[test]
fn blur_brings_in_at_the_end_rows_what_it_takes_out() {
    let mut line = Array3::zeros((9, 33, 33));
    line.slice_mut(s![.., 16, 16]).fill(1.0);
    let frames = project(
        Spect { camera: camera([0.0], [9, 33], 250.0), blur: Some(BLUR), attenuation_per_cm: None },
        &line,
    );
    assert_close!(&frames.sum_axis(Axis(2)), &[1.0; 9], 1e-3);
}

#[test]
fn back_is_the_transpose_of_forward_on_both_backends() {
    for (seed, shape, subsets) in
        [(0, [1, 5], 1), (1, [35, 12], 3), (2, [6, 21], 2), (3, [70, 150], 1)]
    {
        let mut camera =
            camera([3.0, 45.0, 90.0, 131.0, 200.0, 270.0, 333.0], shape, 1.5 * shape[1] as f64);
        camera.views[2].offset_mm = 1.3;
        camera.padded_rows = if seed == 1 { [2, 5] } else { [0; 2] };
        let attenuation_per_cm = (seed != 2)
            .then(|| 0.1 * random_array([shape[0], shape[1], shape[1]], &mut seeded(seed)));
        let system = System::Spect(Arc::new(Spect {
            camera,
            blur: (seed != 0).then_some(BLUR),
            attenuation_per_cm,
        }));
        assert_is_transposed_on_both_backends(&system, shape[0], subsets);
    }
}

#[test]
fn a_uniform_attenuating_cylinder_comes_back_flat() {
    let (folder, bins) = (Folder::new(), 40);
    // An edge this sharp needs π views for each voxel of its diameter, or it leaves streaks.
    folder.write("scan.hs", "!INTERFILE :=\nname of data file := scan.s\nimagedata byte order := LITTLEENDIAN\n!number format := float\n!matrix size [1] := 40\n\
        !matrix size [2] := 2\nscaling factor (mm/pixel) [1] := 5\nscaling factor (mm/pixel) [2] := 5\n!number of projections := 120\n!extent of rotation := 360\n\
        !direction of rotation := CW\nstart angle := 10\nRadius := 150\n");
    // The closed form for a chord of length l is (1 − exp(−μl))/μ, here in voxels of 5 mm.
    let ray = |s: f64| (1.0 - (-0.075 * 2.0 * (16.0 * 16.0 - s * s).max(0.0).sqrt()).exp()) / 0.075;
    let bin = |bin: usize| {
        (0..20).map(|part| ray(bin as f64 - 20.0 + (f64::from(part) + 0.5) / 20.0)).sum::<f64>()
            / 20.0
    };
    folder.write(
        "scan.s",
        Vec::from_iter((0..240 * bins).flat_map(|index| (bin(index % bins) as f32).to_le_bytes())),
    );
    let radius = |row: usize, column: usize| f64::hypot(row as f64 - 19.5, column as f64 - 19.5);
    folder.save(
        "mu.npy",
        &Array3::from_shape_fn((2, bins, bins), |(_, row, column)| {
            0.15 * (16.5 - radius(row, column)).clamp(0.0, 1.0)
        }),
    );
    for (voxel, &value) in folder
        .image("scan.hs --mu mu.npy --iterations 40")
        .indexed_iter()
        .filter(|(voxel, _)| radius(voxel[1], voxel[2]) < 12.0)
    {
        assert_near!(value, 1.0, 0.02, "{voxel:?}");
    }
}

#[test]
fn a_source_on_the_axis_stays_there() {
    let folder = Folder::new();
    for side in [16, 17] {
        let mut source = Array3::zeros((5, side, side));
        source.slice_mut(s![2, (side - 1) / 2..=side / 2, (side - 1) / 2..=side / 2]).fill(1.0);
        folder.save("source.npy", &source);
        let image = folder.image("--phantom source.npy --radius 60 --pixel-size 4 --views 15 --psf-fwhm 3,0.04 --noise-free");
        let plane: ndarray::Array2<f64> = image.sum_axis(Axis(0)).into_dimensionality().unwrap();
        (0..2).for_each(|axis| {
            assert_near!(moments(plane.view(), axis).0, (side as f64 - 1.0) / 2.0, 0.01)
        });
    }
}

/// The scale that best fits a peer's image, and the difference that is left.
pub fn fitted(image: &ArrayD<f64>, peer: &ArrayD<f64>) -> (f64, f64) {
    let scale = (image * peer).sum() / image.pow2().sum();
    (scale, difference(&(image * scale), peer))
}

/// Asserts that an image matches a peer's at a scale, and does not once it is flipped.
pub fn assert_matches_peer(image: &ArrayD<f64>, peer: &str, scale: f64) {
    let (peer, mut flipped) = (fixture_array(peer), image.clone());
    let found = fitted(image, &peer);
    assert!((found.0 / scale - 1.0).abs() < 0.02 && found.1 < 0.04, "{found:?}");
    for axis in (0..3).map(Axis) {
        flipped.invert_axis(axis);
        assert!(fitted(&flipped, &peer).1 > 0.04);
        flipped.invert_axis(axis);
    }
}

#[test]
fn the_fixtures_match_stir_and_pytomography() {
    let folder = Folder::new();
    let dicom = "@scans/spect-dicom/scan.dcm --psf-sigma 1.8,0.044";
    for (scan, mu, peer) in [
        ("@scans/spect/scan.hs --psf-sigma 2.4,0.032", "spect/mu.hv", "spect/peer"),
        (dicom, "spect-dicom/mu.nii.gz", "spect-dicom/peer"),
        (&format!("{dicom} --scatter"), "spect-dicom/mu.nii.gz", "spect-dicom/peer_scatter"),
    ] {
        let (command, peer) = (format!("{scan} --iterations 20"), format!("scans/{peer}.npy"));
        for backend in backends() {
            assert_matches_peer(
                &folder.image(&format!("{command} --mu @scans/{mu} --backend {backend}")),
                &peer,
                1.0,
            );
        }
        assert!(fitted(&folder.image(&command), &fixture_array(&peer)).1 > 0.04);
    }
}

#[test]
fn every_algorithm_and_the_monitor_work_on_spect_and_pet() {
    let folder = Folder::new();
    folder.save("volume.npy", &random_array([3, 10, 10], &mut seeded(1)));
    for scan in [
        "--phantom volume.npy --radius 50 --pixel-size 4 --psf-sigma 1,0.02",
        "--phantom torso.png --template @scans/pet/scan.hs --size 9 --pixel-size 20",
    ] {
        let objective = |options: &str| {
            number(
                &folder.run(&format!(
                    "{scan} --prior quadratic --beta 1e-3 --counts 1e5 {options} -o a.png"
                ))["objective"],
            )
        };
        let best =
            objective("--algorithm conjugate --iterations 60 --reference auto --report r.html");
        for options in [
            "--iterations 300",
            "--subsets 4 --iterations 90",
            "--algorithm one-step-late --iterations 300",
        ] {
            assert_near!(objective(options), best, 2e-4 * best.abs(), "{scan} {options}");
        }
        folder.refuses(&format!("{scan} --algorithm fbp"), 2, &["parallel-beam"]);
    }
}

#[test]
#[ignore = "it needs other people's data, in RECON_PUBLIC_DATA"]
fn the_simset_phantom_shows_its_rods_in_order() {
    let folder = Folder::new();
    let run = "^spect-simset/input.hs --psf-sigma 1.466,0.0163 --subsets 8 --iterations 2";
    assert_eq!(folder.run(&format!("{run} -o a.npy"))["faulty_bins"], 0);
    let image = folder.load("a.npy");
    // The rods stand 60° apart and 21 voxels from the axis, and grow from +x round through +y.
    let contrasts = |slices: std::ops::Range<usize>| {
        let level = |angle_deg: f64| {
            let (sin, cos) = angle_deg.to_radians().sin_cos();
            let [row, column] = [sin, cos].map(|part| (62.5 + 21.0 * part).round() as usize);
            image.slice(s![slices.clone(), row..row + 3, column..column + 3]).sum()
        };
        [0.0, 60.0, 120.0, 180.0, 240.0].map(|angle| level(angle) / level(90.0))
    };
    let (cold, hot) = (contrasts(24..32), contrasts(44..52));
    assert!(cold.is_sorted_by(|a, b| a > b) && cold[0] < 0.9 && cold[4] < 0.35, "{cold:?}");
    assert!(hot[..4].is_sorted() && hot[0] > 2.0 && hot[4] > 10.0, "{hot:?}");
}
