//! What a run leaves behind: its status, its files, and what they give away.

use std::process::Stdio;

use crate::support::*;

const SINOGRAM: &str = "@scans/parallel/sinogram.npy --arc 180";

#[test]
fn an_unmet_tolerance_has_its_own_status_and_still_saves() {
    let folder = Folder::new();
    let run = format!("{SINOGRAM} --tolerance 1e-5 --iterations 3 --json -o a.npy");
    let output = folder.command(&run).output().unwrap();
    let facts: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &facts["tolerance_met"]), (Some(3), &false.into()));
    assert_close!(
        &folder.load("a.npy"),
        &folder.image(&format!("{SINOGRAM} --iterations 3")),
        1e-6
    );
}

#[test]
fn runs_at_once_take_different_default_names() {
    let folder = Folder::new();
    let start = |iterations| {
        let run = format!("{SINOGRAM} --iterations {}", 200 + iterations);
        folder.command(&run).stdout(Stdio::null()).spawn().unwrap()
    };
    for mut child in [0, 1, 2, 3].map(start) {
        assert!(child.wait().unwrap().success());
    }
    let images = std::collections::HashSet::<_>::from_iter(
        folder.files().iter().map(|name| folder.bytes(name)),
    );
    assert_eq!(images.len(), 4, "{:?}", folder.files());
}

#[test]
fn an_interfile_pair_is_replaced_whole_or_not_at_all() {
    let folder = Folder::new();
    for (blocked, kept) in [("a.hv", "a.v"), ("b.v", "b.hv")] {
        std::fs::create_dir(folder.path(blocked)).unwrap();
        folder.write(kept, "the earlier result");
        let run = format!("@scans/spect/scan.hs --iterations 0 -o {}.hv", &kept[..1]);
        assert!(!folder.command(&run).output().unwrap().status.success());
        assert_eq!(folder.text(kept), "the earlier result");
    }
    assert_eq!(folder.files(), ["a.hv", "a.v", "b.hv", "b.v"]);
}

#[test]
fn no_folder_is_named_in_a_report_or_a_header() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("DOE_JANE")).unwrap();
    folder.save("DOE_JANE/y.npy", &fixture_array("scans/parallel/sinogram.npy"));
    folder.save("DOE_JANE/f.npy", &fixture_array("scans/parallel/sinogram.npy").mapv(|_| 0.5));
    folder
        .run("DOE_JANE/y.npy --factors DOE_JANE/f.npy --arc 180 -o a.npy --report DOE_JANE/r.html");
    folder
        .run("simulate --phantom torso.png --size 21 --radius 90 --pixel-size 4 -o DOE_JANE/y.hs");
    folder.run("DOE_JANE/y.hs -o DOE_JANE/a.hv --report DOE_JANE/s.html");
    for name in ["r.html", "s.html", "y.hs", "a.hv"] {
        assert!(!folder.text(&format!("DOE_JANE/{name}")).contains("DOE_JANE"), "{name}");
    }
}

#[test]
fn a_good_run_prints_no_error_and_no_rounding_dust() {
    let folder = Folder::new();
    folder.run("simulate --phantom torso.png --size 21 --radius 96.05 --pixel-size 4.42 -o y.hs");
    for run in [
        "info y.hs",
        "info @scans/spect-dicom/scan.dcm",
        "info @scans/pet/scan.hs",
        "y.hs --psf-fwhm 3.3,0.041 -o a.hv",
        "--phantom rods.png --size 31",
        "ecm gamma @maths/gamma.csv",
    ] {
        let said = folder.says(run).concat() + &folder.text("y.hs");
        assert!(!said.to_lowercase().contains("error"), "{said}");
        let mut digits = said.split(|letter: char| !letter.is_ascii_digit());
        assert!(digits.all(|digits| digits.len() < 12), "{said}");
    }
}
