//! The priors' values against STIR's, which `fixtures/make_stir_priors.py` stores.

use ndarray::{Array2, Array3};

use crate::support::*;

const BETA: f64 = 0.7;

/// STIR's weights and terms are single precision, with a rounding error of 6e-8 each.
const TOLERANCE: f64 = 1e-6;

/// Asserts that the penalties of a stored image are STIR's, whose image is `scale` times ours.
fn assert_penalties_match_stir(folder: &Folder, scan: &str, image: &str, scale: f64) {
    let stir = fixture_json("peers/stir_priors.json");
    for (prior, beta) in [
        ("quadratic", BETA * scale * scale),
        ("relative-difference", BETA * scale),
        ("relative-difference --gamma 0.5", BETA * scale),
    ] {
        let start = format!("--start @peers/stir_prior_{image}.npy --iterations 0");
        let command = format!("{scan} {start} --prior {prior} --beta {beta} --precision f64");
        let summary = folder.run(&command);
        let penalty = number(&summary["log_likelihood"]) - number(&summary["objective"]);
        assert_near!(penalty / number(&stir[image][prior]), 1.0, TOLERANCE, "{command}");
    }
}

#[test]
fn a_slice_has_stirs_penalty() {
    let folder = Folder::new();
    folder.save("y.npy", &Array2::<f64>::ones((12, 13)));
    assert_penalties_match_stir(&folder, "y.npy --arc 180 --size 7x9", "slice", 1.0);
}

#[test]
fn a_stack_with_a_slice_spacing_has_stirs_penalty() {
    let folder = Folder::new();
    folder.save("y.npy", &Array3::<f64>::ones((12, 5, 13)));
    let scan = "y.npy --arc 180 --size 7x9 --slice-spacing 0.75";
    assert_penalties_match_stir(&folder, scan, "stack", 1.0);
}

#[test]
fn spect_has_stirs_penalty_when_kappa_is_the_field_of_view() {
    let header = [
        "!INTERFILE :=",
        "name of data file := scan.s",
        "imagedata byte order := LITTLEENDIAN",
        "!number format := float",
        "!matrix size [1] := 9",
        "!matrix size [2] := 5",
        "scaling factor (mm/pixel) [1] := 4",
        "scaling factor (mm/pixel) [2] := 3",
        "!number of projections := 12",
        "!extent of rotation := 360",
        "!direction of rotation := CW",
        "start angle := 10",
        "Radius := 50\n",
    ];
    let folder = Folder::new();
    folder.write("scan.hs", header.join("\n"));
    folder.write("scan.s", 1.0_f32.to_le_bytes().repeat(12 * 5 * 9));
    assert_penalties_match_stir(&folder, "scan.hs --mu none", "spect", 1.0);
}

#[test]
fn pet_has_stirs_penalty_when_beta_is_scaled_by_the_pixel_size() {
    let scan = "@scans/pet/scan.hs --size 7 --pixel-size 4";
    assert_penalties_match_stir(&Folder::new(), scan, "pet", 4.0);
}
