//! The PET projector and its files, against closed forms and STIR.

use std::sync::Arc;

use ndarray::{Array3, s};
use recon::backend::Cpu;
use recon::geometry::{PetScanner, Segment};
use recon::io::{self, Outputs, Scanner, Stated};
use recon::projector::{Pet, System};

use crate::spect::assert_matches_peer;
use crate::support::*;

fn scanner(rings: usize, span: i32, segments: i32) -> PetScanner {
    let segment = |number: i32| {
        let nearest = (number.abs() * span - span / 2).max(0) as usize;
        Segment {
            ring_differences: [-1, 1].map(|side| number * span + side * (span / 2)),
            positions: if span == 1 { rings - nearest } else { 2 * (rings - nearest) - 1 },
        }
    };
    PetScanner {
        rings,
        detectors: 192,
        radius_mm: 150.0,
        ring_spacing_mm: 6.0,
        view_offset_deg: -7.0,
        views: 12,
        bins: 70,
        arc_corrected_bin_mm: (span == 3).then_some(2.2),
        default_bin_mm: 2.0,
        segments: (-segments..=segments).map(segment).collect(),
    }
}

fn system(scanner: &PetScanner, side: Option<usize>, resolution_fwhm_mm: Option<f64>) -> System {
    System::Pet(Arc::new(Pet {
        grid: scanner.grid(side, None).unwrap(),
        scanner: scanner.clone(),
        resolution_fwhm_mm,
    }))
}

/// The mean of `integral(point, direction)` over each bin's tube, as `[view, sinogram, bin]`.
fn tubes(scanner: &PetScanner, integral: impl Fn([f64; 3], [f64; 3]) -> f64) -> Array3<f64> {
    let sinograms: Vec<_> = scanner
        .segments
        .iter()
        .flat_map(|segment| (0..segment.positions).map(move |position| (segment, position)))
        .collect();
    let (radius, spacing) = (scanner.radius_mm, scanner.ring_spacing_mm);
    Array3::from_shape_fn(
        (scanner.views, sinograms.len(), scanner.bins),
        |(view, sinogram, bin)| {
            let ((segment, position), mashing) =
                (sinograms[sinogram], scanner.detectors / (2 * scanner.views));
            let angle = scanner.view_offset_deg
                + 180.0 * view as f64 / scanner.views as f64
                + (mashing - 1) as f64 * 180.0 / scanner.detectors as f64;
            let ((sin, cos), [low, high]) =
                (angle.to_radians().sin_cos(), segment.ring_differences);
            let height = if low == high { spacing } else { spacing / 2.0 };
            let line = |part: usize| {
                let t = (bin as f64 - (scanner.bins / 2) as f64) + (part % 4) as f64 / 4.0 - 0.375;
                let s = scanner.arc_corrected_bin_mm.map_or(
                    radius * (std::f64::consts::PI * t / scanner.detectors as f64).sin(),
                    |width| t * width,
                );
                let z = (position as f64 - (segment.positions as f64 - 1.0) / 2.0
                    + (part / 4) as f64 / 4.0
                    - 0.375)
                    * height;
                let slope = f64::from(low + high) / 2.0 * spacing
                    / (2.0 * (radius * radius - s * s).sqrt());
                integral(
                    [s * cos, s * sin, z],
                    [-sin, cos, slope].map(|part| part / slope.hypot(1.0)),
                )
            };
            (0..16).map(line).sum::<f64>() / 16.0
        },
    )
}

fn chord(centre: [f64; 3], axes: [f64; 3], point: [f64; 3], direction: [f64; 3]) -> f64 {
    let sum = |term: &dyn Fn(f64, f64) -> f64| {
        (0..3).map(|i| term((point[i] - centre[i]) / axes[i], direction[i] / axes[i])).sum::<f64>()
    };
    let (a, b, c) = (sum(&|_, d| d * d), sum(&|p, d| p * d), sum(&|p, _| p * p) - 1.0);
    2.0 * (b * b - a * c).max(0.0).sqrt() / a
}

/// The share of each voxel that is inside an ellipsoid.
fn ellipsoid(scanner: &PetScanner, centre: [f64; 3], axes: [f64; 3]) -> Array3<f64> {
    let grid = scanner.grid(None, None).unwrap();
    Array3::from_shape_fn(grid.shape, |(z, y, x)| {
        let place = |axis: usize, part: usize| {
            ([x, y, z][axis] as f64 - (grid.shape[2 - axis] as f64 - 1.0) / 2.0 + part as f64 / 4.0
                - 0.375)
                * grid.voxel_mm[axis]
        };
        (0..64)
            .filter(|part| {
                (0..3)
                    .map(|axis| {
                        ((place(axis, part >> (2 * axis) & 3) - centre[axis]) / axes[axis]).powi(2)
                    })
                    .sum::<f64>()
                    < 1.0
            })
            .count() as f64
            / 64.0
    })
}

#[test]
fn an_ellipsoid_projects_to_its_chords_in_every_segment() {
    let (centre, axes) = ([14.0, -9.0, 6.0], [48.0, 40.0, 50.0]);
    for scanner in [scanner(20, 1, 12), scanner(20, 3, 4), scanner(20, 11, 1)] {
        let projector = system(&scanner, None, None)
            .projector(&Cpu::<f32>::new(), scanner.sinograms())
            .unwrap();
        let ours = projector.project(ellipsoid(&scanner, centre, axes).view()).unwrap();
        let (expected, mut first) =
            (tubes(&scanner, |point, direction| chord(centre, axes, point, direction)), 0);
        for segment in &scanner.segments {
            let part = s![.., first..first + segment.positions, ..];
            assert_close!(ours.slice(part), expected.slice(part), 0.02, "{segment:?}");
            first += segment.positions;
        }
    }
}

#[test]
fn back_is_the_transpose_of_forward_for_each_span() {
    for (scanner, side, blur, subsets) in [
        (scanner(18, 1, 3), 21, None, 5),
        (scanner(7, 3, 1), 90, Some(5.0), 1),
        (scanner(35, 11, 2), 120, Some(9.0), 2),
    ] {
        assert_is_transposed_on_both_backends(
            &system(&scanner, Some(side), blur),
            scanner.sinograms(),
            subsets,
        );
    }
}

#[test]
fn the_resolution_model_adds_its_variance() {
    let (scanner, mut point) = (scanner(20, 3, 0), Array3::zeros((39, 31, 31)));
    point[[31, 15, 15]] = 1.0;
    let [sharp, blurred] = [None, Some(9.0)].map(|fwhm| {
        let frames = system(&scanner, Some(31), fwhm)
            .projector(&Cpu::<f64>::new(), 39)
            .unwrap()
            .project(point.view())
            .unwrap();
        let spread = |of: &dyn Fn(usize, usize) -> f64| {
            frames
                .indexed_iter()
                .map(|((_, plane, bin), value)| value * of(plane, bin).powi(2))
                .sum::<f64>()
                / frames.sum()
        };
        [
            spread(&|plane, _| 3.0 * (plane as f64 - 31.0)),
            spread(&|_, bin| 2.2 * (bin as f64 - 35.0)),
        ]
    });
    (0..2).for_each(|axis| {
        assert_near!(blurred[axis] - sharp[axis], (9.0 / 2.35482f64).powi(2), 0.8)
    });
}

pub fn save_scan(folder: &Folder, name: &str, scanner: &PetScanner, values: &Array3<f64>) {
    io::write_scan(
        &Outputs::new([]).claim(&folder.path(name), &["hs"]).unwrap(),
        &Scanner::Pet(scanner.clone()),
        values.view(),
    )
    .unwrap();
}

/// The semi-axes of a cylinder that goes on beyond the scanner's ends.
const ENDLESS: [f64; 3] = [60.0, 60.0, 1e9];

#[test]
fn planes_are_flat_at_any_span_for_raw_and_normalised_counts() {
    for (span, segments) in [(3, 1), (5, 1), (11, 0)] {
        let folder = Folder::new();
        let scanner = PetScanner { views: 24, default_bin_mm: 4.0, ..scanner(9, span, segments) };
        let lengths =
            tubes(&scanner, |point, direction| chord([0.0; 3], ENDLESS, point, direction));
        // A sinogram holds the pairs of rings that have its sum, and a difference in its segment.
        let pairs = scanner.segments.iter().flat_map(|segment| {
            let [low, high] = segment.ring_differences;
            let first_sum = (17 - segment.positions as i32) / 2;
            (first_sum..17 - first_sum).map(move |sum| {
                let is_in = |ring: &i32| (low..=high).contains(&(sum - 2 * ring));
                (0..9).filter(|ring| (0..9).contains(&(sum - ring))).filter(is_in).count() as f64
            })
        });
        let pairs = ndarray::Array1::from_iter(pairs).insert_axis(ndarray::Axis(1));
        for counts in [&lengths * &pairs, lengths] {
            save_scan(&folder, "y.hs", &scanner, &counts);
            let image = folder.image("y.hs --size 41 --pixel-size 4 --iterations 30");
            for plane in image.outer_iter() {
                assert_near!(plane.slice(s![14..27, 14..27]).mean().unwrap(), 1.0, 0.03, "{span}");
            }
        }
    }
}

#[test]
fn a_uniform_cylinder_comes_back_flat_to_its_end_planes() {
    let (folder, scanner) =
        (Folder::new(), PetScanner { views: 48, default_bin_mm: 2.5, ..scanner(6, 1, 3) });
    let lengths = tubes(&scanner, |point, direction| chord([0.0; 3], ENDLESS, point, direction));
    let efficiencies = random_array(lengths.dim().into(), &mut seeded(1))
        .mapv(|value| if value < 0.15 { 0.0 } else { value });
    let (background, factors) =
        (lengths.mapv(|_| 9.0), &efficiencies * lengths.mapv(|length| (-0.0096 * length).exp()));
    save_scan(&folder, "y.hs", &scanner, &(&factors * &lengths + &background));
    save_scan(&folder, "f.hs", &scanner, &efficiencies);
    save_scan(&folder, "b.hs", &scanner, &background);
    folder.save("mu.npy", &(0.096 * ellipsoid(&scanner, [0.0; 3], ENDLESS)));
    let image = folder.image("y.hs --factors f.hs --background b.hs --mu mu.npy --iterations 30");
    let inside = ellipsoid(&scanner, [0.0; 3], [45.0, 45.0, 1e9]);
    image
        .iter()
        .zip(&inside)
        .filter(|voxel| *voxel.1 == 1.0)
        .for_each(|(&value, _)| assert_near!(value, 1.0, 0.03));
}

const FIXTURE: &str =
    "@scans/pet/scan.hs --factors @scans/pet/factors.hs --background @scans/pet/background.hs";

#[test]
fn the_fixture_matches_stir() {
    for backend in backends() {
        assert_matches_peer(
            &Folder::new().image(&format!("{FIXTURE} --iterations 20 --backend {backend}")),
            "scans/pet/peer.npy",
            5.0,
        );
    }
}

#[test]
fn stirs_terms_and_any_storage_order_give_one_image() {
    let folder = Folder::new();
    let read = |name: &str| {
        io::read_acquisition(&fixture(&format!("scans/pet/{name}.hs")), &Stated::default(), true)
            .unwrap()
    };
    let (Scanner::Pet(scanner), [counts, factors, background]) = (
        read("scan").scanner,
        ["scan", "factors", "background"].map(|name| read(name).counts.remove(0)),
    ) else {
        panic!()
    };
    save_scan(&folder, "n.hs", &scanner, &factors.recip());
    save_scan(&folder, "a.hs", &scanner, &(background / factors));

    // By sinogram, with the segments as 0, +1, −1 and so on, in big-endian integers after a preamble.
    let (order, mut bytes) = ([5, 6, 4, 7, 3, 8, 2, 9, 1, 10, 0], vec![7; 100]);
    for index in order {
        let first: usize = scanner.segments[..index].iter().map(|segment| segment.positions).sum();
        let part = counts.slice(s![.., first..first + scanner.segments[index].positions, ..]);
        bytes.extend(
            part.permuted_axes([1, 0, 2]).iter().flat_map(|&count| (count as i32).to_be_bytes()),
        );
    }
    folder.write("y.raw", bytes);
    let header = std::fs::read_to_string(fixture("scans/pet/scan.hs")).unwrap();
    let header = [
        ("scan.s", "y.raw\ndata offset in bytes[1] := 100"),
        ("LITTLEENDIAN", "BIGENDIAN"),
        ("float", "signed integer"),
        ("[3] := view\n!matrix size [3]", "[2] := view\n!matrix size [2]"),
        ("[2] := axial coordinate\n!matrix size [2]", "[3] := axial coordinate\n!matrix size [3]"),
        ("5,6,7,8,9,10,9,8,7,6,5", "10,9,9,8,8,7,7,6,6,5,5"),
        ("-5,-4,-3,-2,-1,0,1,2,3,4,5", "0,1,-1,2,-2,3,-3,4,-4,5,-5"),
    ]
    .into_iter()
    .fold(header, |header, (old, new)| header.replace(old, new));
    folder.write("y.hs", &header);
    let expected = folder.image(&format!("{FIXTURE} --subsets 5 --iterations 1"));
    assert_close!(
        &folder.image("y.hs --normalisation n.hs --additive a.hs --subsets 5 --iterations 1"),
        &expected,
        1e-5
    );

    for (old, new, cause) in [
        ("number of time frames", "!matrix size [5] := 13\nx", "time-of-flight"),
        (
            "number of time frames",
            "Scanner geometry (BlocksOnCylindrical/Cylindrical/Generic) := BlocksOnCylindrical\nx",
            "block",
        ),
        ("number of time frames", "%compression := on\nx", "compressed"),
        (
            "number of time frames",
            "%SMS-MI header name space := PETLINK bin address\nx",
            "list-mode",
        ),
        ("[1] := 100", "[1] := 104", "short"),
        ("Number of rings := 10", "Number of rings := 9", "9 rings cannot"),
        ("Number of rings := 10", "", "number of rings"),
    ] {
        folder.write("bad.hs", header.replace(old, new));
        folder.refuses("bad.hs", 1, &["bad.hs", cause]);
    }
    folder.write("bad.hs", header.replace("{None}", "{arc correction}"));
    folder.refuses("y.hs --factors bad.hs", 1, &["bad.hs", "geometry differs"]);
    folder.save("mu.npy", &(0.096 * ellipsoid(&scanner, [0.0; 3], [100.0, 100.0, 1e9])));
    folder.write(
        "bad.hs",
        header.replace("{None}", "{normalisation, attenuation, scatter, randoms}"),
    );
    for twice in ["--normalisation n.hs", "--additive a.hs", "--mu mu.npy"] {
        folder.refuses(&format!("bad.hs {twice}"), 1, &["already"]);
    }
    folder.refuses("y.hs --scatter", 2, &["--scatter", "PET"]);
}

#[test]
#[ignore = "it needs other people's data, in RECON_PUBLIC_DATA"]
fn public_headers_are_understood_or_refused_for_a_true_reason() {
    let folder = Folder::new();
    for (name, shape) in [
        ("PET_Interfile_header.hs", [32., 8., 35.]),
        ("Utahscat600k_ca_seg4.hs", [96., 124., 128.]),
        ("scatter_cylinder.hs", [32., 8., 35.]),
        ("template_span11.hs", [252., 837., 344.]),
        ("SPECT_Interfile_header.hs", [120., 64., 128.]),
        ("SPECT_test_Interfile_header.hs", [120., 47., 111.]),
    ] {
        let output =
            folder.command(&format!("info ^interfile-headers/{name} --json")).output().unwrap();
        let facts: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (numbers(&facts["shape"]), output.status.success()),
            (shape.to_vec(), name.starts_with("scatter")),
            "{name}"
        );
    }
    for (name, cause) in [
        ("PET_TOF_Interfile_header_Signa_PETMR.hs", "time-of-flight"),
        ("mMR_listmode.l.hdr", "list-mode"),
        ("mMR_sinogram.s.hdr", "compressed"),
        ("SPECT_test_Interfile_header.hs", "short"),
    ] {
        folder.refuses(&format!("^interfile-headers/{name}"), 1, &[cause]);
    }
    let facts = folder.run("^pet-smalllong/smalllong.hs --subsets 4 --iterations 2 -o a.npy");
    assert_near!(number(&facts["shifts"][0]), 0.385, 1e-3);
    assert_eq!(facts["faulty_bins"], 0);
    assert!(folder.load("a.npy").shape() == [27, 75, 75] && folder.load("a.npy").sum() > 0.0);
}
