//! The parallel-beam geometry, against ASTRA, scikit-image and closed forms.

use ndarray::{Array1, Array3, Axis};
use recon::backend::Cpu;
use recon::geometry::{Footprint, Grid, ParallelBeam, even_angles_deg};
use recon::io;
use recon::projector::System;

use crate::support::*;

#[test]
fn matrices_match_astra() {
    let grids = [("odd", Grid::new(9, 9)), ("coarse", Grid { pixel_bins: 1.4, ..Grid::new(6, 8) })];
    for (footprint, kind) in [(Footprint::Strip, "strip"), (Footprint::Line, "line")] {
        for (name, grid) in grids {
            let angles = even_angles_deg(11, 360.0, 7.0, false);
            let beam = ParallelBeam { grid, footprint, ..ParallelBeam::new(angles, 14) };
            let ours = System::Parallel(beam).to_matrix().unwrap().to_dense();
            let file = fixture(&format!("peers/astra_{kind}_{name}.npz"));
            let theirs = io::read_matrix(&file, 11 * 14).unwrap().to_dense();
            assert_close!(&ours, &theirs, 1e-5, "{kind} {name}");
        }
    }
}

#[test]
fn the_image_matches_astra_with_no_scale_fitted() {
    let folder = Folder::new();
    for backend in backends() {
        let image = folder.image(&format!(
            "@scans/parallel/sinogram.npy --arc 180 --projector strip --iterations 20 --backend {backend}"
        ));
        assert_close!(&image, &fixture_array("scans/parallel/peer.npy"), 1e-4);
    }
}

#[test]
fn radon_output_gives_the_phantom() {
    let folder = Folder::new();
    for scan in ["32x32", "33x33", "32x32_padded", "30x41_padded", "37x28_padded"] {
        let size = scan.trim_end_matches("_padded");
        let image = folder.image(&format!(
            "@peers/radon_{scan}.npy --arc 180 --layout skimage --size {size} --iterations 100"
        ));
        // Half a pixel's shift gives over 0.15.
        assert_close!(&image, &fixture_array(&format!("peers/blobs_{size}.npy")), 0.03, "{scan}");
    }
}

#[test]
fn a_point_falls_where_the_convention_says() {
    let angles = vec![0.0, 33.0, 90.0, 201.0, -48.0];
    let beam = ParallelBeam { centre_bin: 11.3, ..ParallelBeam::new(angles.clone(), 21) };
    let mut point = Array3::zeros((1, 21, 21));
    point[[0, 7, 15]] = 1.0;
    let projector = System::Parallel(beam).projector(&Cpu::<f64>::new(), 1).unwrap();
    for (view, angle) in projector.project(point.view()).unwrap().outer_iter().zip(angles) {
        let (sin, cos) = f64::to_radians(angle).sin_cos();
        assert_near!(view.sum(), 1.0, 1e-12);
        let centre = view.row(0).dot(&Array1::range(0.0, 21.0, 1.0));
        assert_near!(centre, 11.3 + 5.0 * cos + 3.0 * sin, 0.05);
    }
}

#[test]
fn a_ray_along_an_edge_is_shared() {
    let beam = ParallelBeam {
        grid: Grid::new(2, 2),
        footprint: Footprint::Line,
        ..ParallelBeam::new(vec![0.0], 3)
    };
    let matrix = System::Parallel(beam).to_matrix().unwrap().to_dense();
    assert_eq!(matrix.row(1).to_vec(), [0.5; 4]);
}

#[test]
fn every_way_to_give_the_angles_agrees() {
    let folder = Folder::new();
    folder.run(
        "simulate --phantom torso.png --size 31 --views 21 --arc 210 --start-angle 15 -o y.npy",
    );
    let degrees = Array1::from(even_angles_deg(21, 210.0, 15.0, false));
    folder.save("degrees.npy", &degrees);
    folder.write(
        "radians.txt",
        degrees.iter().map(|a| format!("{}\n", a.to_radians())).collect::<String>(),
    );
    let expected = folder.image("y.npy --arc 210 --start-angle 15");
    for angles in [
        "--arc 200 --endpoint --start-angle 15",
        "--angles degrees.npy",
        "--angles radians.txt --radians",
    ] {
        assert_close!(&folder.image(&format!("y.npy {angles}")), &expected, 1e-5, "{angles}");
    }
    folder.refuses("y.npy --angles radians.txt", 2, &["radians.txt", "--radians"]);
    folder.refuses("y.npy", 2, &["--arc 180", "--arc 360", "--angles"]);
}

#[test]
fn every_layout_gives_one_image() {
    let folder = Folder::new();
    folder.save("volume.npy", &random_array([3, 9, 9], &mut seeded(4)));
    let images = ["views-first", "bins-first", "slices-first"].map(|layout| {
        let shape = folder
            .run(&format!("simulate --phantom volume.npy --views 7 --layout {layout} -o y.npy"));
        (numbers(&shape["shape"]), folder.image(&format!("y.npy --arc 180 --layout {layout}")))
    });
    assert_eq!(
        images.each_ref().map(|(shape, _)| &shape[..]),
        [[7., 3., 13.], [13., 3., 7.], [3., 7., 13.]]
    );
    assert!(images.iter().all(|(_, image)| *image == images[0].1));
}

#[test]
#[ignore = "it needs other people's data, in RECON_PUBLIC_DATA"]
fn the_measured_tooth_is_sharp_at_the_centre_found() {
    let folder = Folder::new();
    let scan = "^tooth/sinogram.npy --arc 180 --size 160 --pixel-size 4 --iterations 30";
    folder.refuses(scan, 1, &["axis of rotation", "--centre auto"]);
    let found = folder.run(&format!("{scan} --centre auto -o found.npy"));
    assert_near!(number(&found["centre"]), 295.9, 1.0);
    assert_eq!(found["faulty_bins"], 0);
    let smeared = folder.run(&format!("{scan} --centre 319.5 -o smeared.npy"));
    assert!(number(&found["deviance"]) < 0.25 * number(&smeared["deviance"]));
    let edges = |name| folder.load(name).diff(1, Axis(0)).pow2().sum();
    assert!(edges("found.npy") > edges("smeared.npy"));
}
