//! Subsets, conjugate directions, penalties, filtered back projection and smoothing.

use ndarray::{Array1, Array2, Array3, Axis, s};
use recon::backend::Cpu;
use recon::geometry::{ParallelBeam, Spacing, even_angles_deg};
use recon::projector::System;
use recon::tomography::{self, Measurement, Method, Model, Potential, Prior, Reconstruction};
use serde_json::Value;

use crate::support::*;

const SCAN: &str = "@peers/penalised_scan.npy --arc 180";
const PRIORS: [(&str, &str); 3] = [
    ("quadratic", "--beta 0.5"),
    ("huber", "--beta 1 --delta 0.5"),
    ("relative-difference", "--beta 2"),
];

fn system(views: usize, arc: f64, bins: usize) -> System {
    System::Parallel(ParallelBeam::new(even_angles_deg(views, arc, 0.0, false), bins))
}

fn course(folder: &Folder, arguments: &str, column: &str) -> Vec<f64> {
    folder.run(&format!("{arguments} --history h.json -o a.npy"));
    let rows: Vec<Value> = serde_json::from_str(&folder.text("h.json")).unwrap();
    rows.iter().map(|row| number(&row[column])).collect()
}

#[test]
fn one_subset_and_no_strength_change_nothing() {
    let folder = Folder::new();
    assert_eq!(folder.image(&format!("{SCAN} --subsets 1")), folder.image(SCAN));
    for algorithm in ["", "--subsets 3", "--algorithm conjugate"] {
        let plain = folder.image(&format!("{SCAN} {algorithm}"));
        assert_eq!(folder.image(&format!("{SCAN} {algorithm} --prior huber --beta 0")), plain);
    }
}

#[test]
fn subsets_cover_the_views_evenly_and_keep_the_symmetry() {
    for (views, arc) in [(40, 180.0), (37, 180.0), (36, 360.0), (29, 211.0)] {
        for count in 1..=views {
            let subsets = system(views, arc, 9).subsets(count).unwrap();
            let mut all = subsets.concat();
            all.sort();
            assert!(subsets.len() == count && all == Vec::from_iter(0..views));
            assert!(
                subsets
                    .iter()
                    .all(|subset| !subset.is_empty() && subset.len() <= 2 * views.div_ceil(count))
            );
        }
    }
    let firsts: Vec<_> =
        system(128, 180.0, 9).subsets(8).unwrap().iter().map(|subset| subset[0]).collect();
    assert!(firsts.windows(2).all(|pair| pair[0].abs_diff(pair[1]) > 1), "{firsts:?}");
    assert_eq!(
        system(128, 180.0, 32)
            .projector_with_subsets(&Cpu::<f32>::new(), 1, 8)
            .unwrap()
            .symmetries(),
        8
    );
}

#[test]
fn osem_matches_a_plain_reference() {
    let folder = Folder::new();
    // With the axis off centre over a full turn, some views do not see some pixels.
    let beam = ParallelBeam {
        centre_bin: 9.0,
        ..ParallelBeam::new(even_angles_deg(23, 360.0, 0.0, false), 25)
    };
    folder.save("y.npy", &(random_array([23, 1, 25], &mut seeded(1)) * 50.0));
    for (scan, system, count) in [
        (SCAN, system(40, 180.0, 32), 7),
        ("y.npy --arc 360 --centre 9", System::Parallel(beam), 23),
    ] {
        let counts = if count == 7 {
            fixture_array("peers/penalised_scan.npy")
        } else {
            folder.load("y.npy")
        };
        let (reference, bins) = (
            Reference::new(system.to_matrix().unwrap(), counts.flatten().to_vec()),
            system.data_shape()[1],
        );
        let mut expected = reference.flat();
        for views in system.subsets(count).unwrap().iter().cycle().take(3 * count) {
            reference.update(&mut expected, |row| views.contains(&(row / bins)));
        }
        for backend in backends() {
            assert_close!(
                &folder
                    .image(&format!("{scan} --subsets {count} --iterations 3 --backend {backend}")),
                &expected,
                1e-5
            );
        }
    }
    assert_eq!(folder.run(&format!("{SCAN} --subsets 8"))["iterations"], 6);
}

#[test]
fn sparse_counts_get_advice_that_works() {
    let folder = Folder::new();
    let run = |counts: &str, subsets: &str| {
        format!("--phantom shepp.png --size 128 --counts {counts} --subsets {subsets} -o a.png")
    };
    folder.refuses(&run("1e3", "32"), 1, &["too sparse", "--subsets"]);
    let message =
        String::from_utf8(folder.command(&run("1e3", "32")).output().unwrap().stderr).unwrap();
    assert!(
        number(
            &folder.run(&run("1e3", message.split_whitespace().last().unwrap()))["left_out_share"]
        ) <= 0.01
    );
    folder.run(&run("1e6", "32"));
}

#[test]
fn convergent_algorithms_reach_the_maximum_that_l_bfgs_b_finds() {
    let folder = Folder::new();
    for (prior, strength) in PRIORS {
        let expected = fixture_array(&format!("peers/penalised_{prior}.npy"));
        for algorithm in [
            "--iterations 3000",
            "--algorithm conjugate --iterations 300",
            "--subsets 7 --iterations 400",
        ] {
            let command = format!("{SCAN} --prior {prior} {strength} {algorithm}");
            let objectives = course(&folder, &format!("{command} --precision f64"), "objective");
            assert!(
                algorithm.contains("subsets") || objectives.is_sorted_by(|a, b| *a <= b + 1e-9),
                "{command}"
            );
            assert_close!(&folder.load("a.npy"), &expected, 1e-3, "{command}");
            assert_close!(&folder.image(&command), &expected, 1e-3, "{command} in f32");
        }
    }
}

#[test]
fn the_gpu_follows_the_cpu_in_every_algorithm() {
    let Some(_) = gpu() else { return };
    let folder = Folder::new();
    folder.save("y.npy", &(random_array([14, 7, 13], &mut seeded(2)) * 40.0));
    for algorithm in ["", "--algorithm conjugate", "--subsets 3", "--algorithm one-step-late"] {
        for (prior, _) in PRIORS {
            let command = format!(
                "y.npy --arc 180 --iterations 6 --prior {prior} --beta 0.1 --slice-spacing 1.5 {algorithm}"
            );
            let [gpu, cpu] = ["gpu", "cpu"].map(|backend| {
                (
                    course(&folder, &format!("{command} --backend {backend}"), "objective"),
                    folder.load("a.npy"),
                )
            });
            assert_close!(&gpu.0, &cpu.0, 1e-5, "{command}");
            assert_close!(&gpu.1, &cpu.1, 1e-3, "{command}");
        }
    }
    for options in ["--algorithm conjugate --iterations 8", "--algorithm fbp"] {
        let [gpu, cpu] = ["gpu", "cpu"]
            .map(|backend| folder.image(&format!("{SCAN} {options} --backend {backend}")));
        assert_close!(&gpu, &cpu, 1e-4, "{options}");
    }
}

#[test]
fn the_penalty_is_its_formula_and_its_gradient_matches_differences() {
    let system = system(9, 180.0, 7);
    for (slices, potential) in [
        (1, Potential::Quadratic),
        (5, Potential::Huber { delta: 0.3 }),
        (9, Potential::RelativeDifference { gamma: 1.5 }),
    ] {
        let (projector, counts) = (
            system.projector(&Cpu::<f64>::new(), slices).unwrap(),
            random_array([9, slices, 7], &mut seeded(3)) * 30.0,
        );
        let prior = Prior {
            potential,
            beta: 0.2,
            spacing: Spacing { slice: Some(3.0), row: 2.5, column: 2.0 },
        };
        let model = Model::new(&*projector, Measurement::of(counts.view()))
            .unwrap()
            .with_prior(Some(prior))
            .unwrap();
        let begin = |image: &Array3<f64>| {
            Reconstruction::with_method(&model, Some(image.view()), Method::OneStepLate).unwrap()
        };
        let image = begin(&random_array([slices, 7, 7], &mut seeded(4))).image().unwrap();

        let seen = || {
            image
                .indexed_iter()
                .filter(|voxel| *voxel.1 > 0.0)
                .map(|((z, y, x), &value)| ([z, y, x], value))
        };
        let mut expected = 0.0;
        for ((here, a), (there, b)) in
            seen().flat_map(|here| seen().map(move |there| (here, there)))
        {
            let steps =
                Array1::from_iter((0..3).map(|axis| here[axis].abs_diff(there[axis]) as f64));
            let size = (a - b).abs();
            let value = match potential {
                Potential::Huber { delta } if size > delta => delta * (size - delta / 2.0),
                Potential::RelativeDifference { gamma } => size * size / (a + b + gamma * size),
                _ => size * size / 2.0,
            };
            if here < there && steps.iter().all(|&step| step <= 1.0) {
                expected += 0.2 * value * 2.0
                    / (steps * Array1::from(vec![3.0, 2.5, 2.0])).pow2().sum().sqrt();
            }
        }
        assert_near!(begin(&image).fit().unwrap().penalty, expected, 1e-10);

        // One step late divides by the sensitivity plus the gradient, which lays the gradient bare.
        let mut late = begin(&image);
        recon::em::run(&mut late, 1, &mut []).unwrap();
        let back = projector
            .back_project((&counts / projector.project(image.view()).unwrap()).view())
            .unwrap();
        let gradient = &image * back / late.image().unwrap()
            - projector.back_project(counts.mapv(|_| 1.0).view()).unwrap();
        for (voxel, _) in seen().step_by(3) {
            let [above, below] = [1e-6, -1e-6].map(|step| {
                let mut moved = image.clone();
                moved[voxel] += step;
                begin(&moved).fit().unwrap().penalty
            });
            assert_near!(gradient[voxel], (above - below) / 2e-6, 1e-6);
        }
    }
}

#[test]
fn one_step_late_converges_when_weak_and_stops_with_advice_when_strong() {
    let folder = Folder::new();
    let command = |beta: f64, algorithm: &str| {
        format!("{SCAN} --prior quadratic --beta {beta} --algorithm {algorithm} --iterations 2000")
    };
    assert_close!(
        &folder.image(&command(0.3, "one-step-late")),
        &folder.image(&command(0.3, "conjugate")),
        1e-3
    );
    for backend in backends() {
        folder.refuses(
            &format!("{} --backend {backend}", command(50.0, "one-step-late")),
            1,
            &["not positive", "--beta"],
        );
    }
}

#[test]
fn the_gap_and_theorem_1_hold_with_a_prior() {
    let folder = Folder::new();
    let command = format!("{SCAN} --prior quadratic --beta 0.5 --precision f64");
    let (objectives, gaps) = (
        course(&folder, &format!("{command} --iterations 3000"), "objective"),
        course(&folder, &command, "gap"),
    );
    assert!(
        gaps.iter().zip(&objectives).all(|(gap, objective)| objective + gap >= objectives[3000])
    );
    let distances = course(
        &folder,
        &format!("{command} --reference auto --algorithm conjugate --iterations 200"),
        "divergence",
    );
    assert!(distances[200] < 1e-6 * distances[0], "{distances:?}");

    for (options, beta) in [("", 0.05), ("--counts 300", 0.01), ("--size 20", 1.0)] {
        let facts = folder.run(&format!("verify --prior quadratic --beta {beta} {options}"));
        let passes = |name: &str| {
            facts["checks"]
                .as_array()
                .unwrap()
                .iter()
                .any(|check| check["name"] == name && check["verdict"] == "pass")
        };
        assert!(
            ["fixed_point", "likelihood", "recursion", "probe", "weights"].into_iter().all(passes),
            "{facts:#}"
        );
        assert!(passes("root_factor") || beta == 1.0);
    }
}

#[test]
fn conjugate_directions_reach_a_thousand_iterations_of_em_in_few() {
    let folder = Folder::new();
    for (phantom, counts, most) in
        [("shepp", 1e5, 65), ("shepp", 1e7, 65), ("torso", 1e5, 80), ("rods", 1e7, 80)]
    {
        folder.run(&format!(
            "simulate --phantom {phantom}.png --size 128 --counts {counts} -o y.npy"
        ));
        let goal =
            number(&folder.run("y.npy --arc 180 --iterations 1000 -o a.npy")["log_likelihood"]);
        let likelihoods = course(
            &folder,
            "y.npy --arc 180 --algorithm conjugate --iterations 100",
            "log_likelihood",
        );
        let needed = likelihoods.iter().position(|&likelihood| likelihood >= goal);
        println!("{phantom} {counts}: {needed:?}");
        assert!(needed.is_some_and(|needed| needed <= most), "{phantom} {counts}: {needed:?}");
        assert!(
            likelihoods.is_sorted_by(|a, b| *a <= b + 1e-2)
                && folder.load("a.npy").iter().all(|&pixel| pixel >= 0.0)
        );
    }
}

#[test]
fn fbp_matches_iradon_and_has_ml_ems_scale() {
    let folder = Folder::new();
    for filter in ["ramp", "shepp-logan", "cosine", "hamming", "hann"] {
        let image = folder.image(&format!(
            "@peers/radon_33x33.npy --arc 180 --layout skimage --algorithm fbp --filter {filter}"
        ));
        assert_close!(
            &image,
            &fixture_array(&format!("peers/iradon_{filter}.npy")),
            0.02,
            "{filter}"
        );
    }
    folder.write(
        "golden.txt",
        (0..89).map(|view| format!("{}\n", f64::from(view) * 111.246 % 360.0)).collect::<String>(),
    );
    for geometry in
        ["--arc 360 --views 90", "--arc 180 --endpoint --pixel-size 2", "--angles golden.txt"]
    {
        let facts = folder.run(&format!(
            "--phantom @peers/blobs_33x33.npy --noise-free --algorithm fbp {geometry}"
        ));
        assert!(number(&facts["error"]) < 0.06, "{geometry}: {}", facts["error"]);
    }
}

#[test]
fn smoothing_has_its_width_and_keeps_the_total() {
    let mut image = Array3::zeros((21, 31, 41));
    image[[10, 15, 20]] = 1.0;
    let spacing = Spacing { slice: Some(3.0), row: 2.0, column: 1.5 };
    tomography::smooth(&mut image, 9.0, spacing);
    for (axis, spacing) in [3.0, 2.0, 1.5].into_iter().enumerate() {
        let centre = (image.len_of(Axis(axis)) / 2) as f64;
        let variance: f64 = image
            .axis_iter(Axis(axis))
            .zip(0..)
            .map(|(plane, index)| plane.sum() * (f64::from(index) - centre).powi(2))
            .sum();
        assert_near!(variance.sqrt() * spacing * 2.35482, 9.0, 0.01);
    }
    let mut corner = image.slice(s![10..13, 15.., ..21]).to_owned();
    let total = corner.sum();
    tomography::smooth(&mut corner, 30.0, spacing);
    assert_near!(corner.sum() / total, 1.0, 1e-12);

    let folder = Folder::new();
    let [sharp, smooth] =
        ["", "--smooth 3"].map(|options| folder.image(&format!("{SCAN} {options}")));
    assert_near!(smooth.sum() / sharp.sum(), 1.0, 1e-6);
    assert!(smooth.pow2().sum() < 0.97 * sharp.pow2().sum());
}

#[test]
fn saved_iterates_continue_the_run() {
    let folder = Folder::new();
    let facts = folder.run(&format!("{SCAN} --subsets 3 --iterations 7 --save-every 3 -o run.tif"));
    assert_eq!(facts["outputs"], serde_json::json!(["run.tif", "run_0003.tif", "run_0006.tif"]));
    assert_eq!(
        folder.image(&format!("{SCAN} --subsets 3 --iterations 4 --start run_0003.tif")),
        folder.load("run.tif")
    );
    folder.refuses(
        &format!("{SCAN} --start run_0003.tif --save-every 3 -o run.tif"),
        2,
        &["run_0003.tif", "input"],
    );
}

#[test]
fn options_that_clash_are_named() {
    let folder = Folder::new();
    folder.save("y.npy", &Array2::ones((4, 1)));
    for (options, names) in [
        ("--algorithm conjugate --subsets 2", ["--subsets", "conjugate"]),
        ("--algorithm fbp --iterations 2", ["--iterations", "fbp"]),
        ("--algorithm fbp --prior huber --beta 1", ["--prior", "fbp"]),
        ("--algorithm one-step-late", ["one-step-late", "--prior"]),
        ("--prior huber", ["--prior", "--beta"]),
        ("--prior quadratic --beta 1 --gamma 1", ["--gamma", "relative-difference"]),
        ("--prior quadratic --beta 1e30", ["--beta", "strong"]),
        ("--filter hann", ["--filter", "fbp"]),
        ("--subsets 41", ["--subsets", "40 views"]),
        ("--subsets 4 --tolerance 1e-3", ["--tolerance", "OSEM"]),
    ] {
        folder.refuses(&format!("{SCAN} {options}"), 2, &names);
    }
    folder.refuses("y.npy --matrix @peers/matrix_csr.npz --smooth 2", 2, &["--smooth", "--size"]);
    assert!(
        folder.run(&format!("{SCAN} --subsets 4 --size 12 --reference auto"))["rate"].is_null()
    );
}
