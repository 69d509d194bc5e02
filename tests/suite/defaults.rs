//! Under default settings, a uniform body comes back uniform and at its true level.

use ndarray::{Array3, ArrayD, s};

use crate::bodies::*;
use crate::support::*;

/// The mean of each slice's middle.
fn levels(image: &ArrayD<f64>, half_side: usize) -> Vec<f64> {
    let middle = image.shape()[1] / 2;
    let inner = middle - half_side..=middle + half_side;
    let level = |slice| image.slice(s![slice, inner.clone(), inner.clone()]).mean().unwrap();
    (0..image.shape()[0]).map(level).collect()
}

/// Frames in which each voxel of the body adds 1 to each view.
fn frames(body: &Body, setup: &Setup) -> Array3<f64> {
    body.project(setup) * (setup.bins as f64 / 2.0)
}

#[test]
fn a_body_that_goes_on_beyond_the_bed_has_right_end_slices() {
    let (folder, setup) = (Folder::new(), Setup::new(60, 360.0, 0.0, [9, 41]));
    let sharp = frames(&Body::uniform([0.05, -0.03], [0.6, 0.5], 0.0), &setup);
    // Along an endless body the blur changes nothing, so only that across it is needed.
    let kernel = |a: usize, b: usize| (-0.5 * (a.abs_diff(b) as f64 / 1.5).powi(2)).exp() / 3.76;
    let blurred = Array3::from_shape_fn(sharp.dim(), |(view, row, bin)| {
        (0..41).map(|other| kernel(bin, other) * sharp[[view, row, other]]).sum()
    });
    save_spect(&folder, "y", &setup, 5.0, &blurred);
    for backend in backends() {
        let run = format!("y.hs --psf-sigma 7.5,0 --iterations 30 --backend {backend}");
        for level in levels(&folder.image(&run), 4) {
            assert_near!(level, 1.0, 0.025, "{backend}");
        }
    }
}

#[test]
fn a_truncated_body_comes_back_in_any_image_that_holds_it() {
    let (folder, setup) = (Folder::new(), Setup::new(90, 360.0, 0.0, [3, 41]));
    for (centre, semi_axes) in [([0.2, 0.0], [1.25, 0.75]), ([-0.1, 0.15], [1.3, 1.15])] {
        let body = Body::uniform(centre, semi_axes, 0.0);
        folder.save("y.npy", &frames(&body, &setup));
        save_spect(&folder, "y", &setup, 6.0, &frames(&body, &setup));
        for scan in ["y.npy --arc 360", "y.hs"] {
            for size in [63, 91] {
                let image = folder.image(&format!("{scan} --size {size}"));
                assert_near!(levels(&image, 9)[1], 1.0, 0.03, "{scan} {size} {semi_axes:?}");
            }
        }
    }

    for scan in ["y.npy --arc 360", "y.hs"] {
        let [_, remarks] = folder.says(&format!("{scan} --iterations 1 -o a.npy"));
        assert!(remarks.contains("--size"), "{remarks}");
    }

    // On a grid twice as wide as the detector, the body is half as large.
    let body = Body::uniform([0.1, 0.0], [1.35, 1.1], 0.015 * 20.5 * 6.0);
    folder.save("mu.npy", &(0.15 * Body::uniform([0.05, 0.0], [0.675, 0.55], 0.0).outline(3, 82)));
    save_spect(&folder, "y", &setup, 6.0, &frames(&body, &setup));
    assert_near!(levels(&folder.image("y.hs --size 82 --mu mu.npy"), 9)[1], 1.0, 0.03);
}

#[test]
fn window_scatter_has_no_bias_at_low_counts() {
    let (folder, setup) = (Folder::new(), Setup::new(60, 360.0, 0.0, [15, 33]));
    let trues = 0.05 * frames(&Body::uniform([0.0; 2], [0.7, 0.6], 0.0), &setup);
    let scatter = 0.02 * frames(&Body::uniform([0.0; 2], [1.0, 0.95], 0.0), &setup);
    let total = trues.sum() + scatter.sum();
    save_spect(&folder, "peak", &setup, 8.0, &counts(&(&trues + &scatter), total, 1));
    // The weight of a 3 keV window beside one of 28 keV is 0.5 · 28 / 3.
    save_spect(&folder, "lower", &setup, 8.0, &counts(&scatter, scatter.sum() * 3.0 / 14.0, 2));
    folder.save("scatter.npy", &scatter);
    let with_true_scatter = folder.image("peak.hs --background scatter.npy").sum();
    let share = |options: &str| {
        let run = format!("peak.hs --scatter-files lower.hs --window-widths 28,3 {options}");
        folder.image(&run).sum() / with_true_scatter
    };
    assert_near!(share(""), 1.0, 0.04);
    assert!(share("--scatter-smooth 0") > 1.15);

    let (clean, mut lower) = (share(""), counts(&scatter, scatter.sum() * 3.0 / 14.0, 2));
    lower.slice_mut(s![.., 7, 9]).fill(500.0);
    save_spect(&folder, "lower", &setup, 8.0, &lower);
    assert_near!(share(""), clean, 0.005);
}

#[test]
fn subsets_never_leave_a_field_of_zeros() {
    let (folder, setup) = (Folder::new(), Setup::new(60, 360.0, 0.0, [1, 41]));
    let body = Body::uniform([0.0; 2], [0.8, 0.7], 0.0);
    folder.save("y.npy", &counts(&body.project(&setup), 3e3, 1));
    folder.refuses("y.npy --arc 360 --subsets 30", 1, &["--subsets"]);
    let image = folder.image("y.npy --arc 360 --subsets 2 --iterations 3");
    assert!(image.slice(s![0, 12..29, 12..29]).iter().all(|&value| value > 0.0));
}
