//! Every shortcut against the same computation without it, and the GPU against the CPU.

use std::sync::Arc;

use ndarray::{Array3, Axis};
use rand::RngExt;
use rand::seq::IndexedRandom;
use recon::backend::{Backend, Cpu, GpuOptions};
use recon::geometry::{Footprint, Grid, ParallelBeam, even_angles_deg};
use recon::projector::{System, UserMatrix};
use recon::tomography::Measurement;

use crate::support::*;

/// A scan with any symmetry from full to none, and a number of slices.
fn random_scan(seed: u64) -> (System, usize) {
    let random = &mut seeded(seed);
    let (bins, views) = (random.random_range(4..48), random.random_range(1..44));
    let mut choose = |usual: &[f64], low: f64, high: f64| match random.random_range(0..4) {
        0 => random.random_range(low..high),
        _ => *usual.choose(random).unwrap(),
    };
    let arc = choose(&[180.0, 360.0, -180.0, 90.0], 20.0, 400.0);
    let start = choose(&[0.0, 0.0, 45.0, 90.0 / views as f64], -180.0, 180.0);
    let centre_bin = (bins as f64 - 1.0) / 2.0 + choose(&[0.0, 0.0, 0.5, -1.0], -1.0, 1.0);
    let pixel_bins = choose(&[1.0], 0.6, 1.4);
    let [rows, columns] = [(); 2].map(|()| choose(&[bins as f64], 3.0, 50.0) as usize);
    let beam = ParallelBeam {
        angles_deg: even_angles_deg(views, arc, start, random.random_bool(0.2)),
        bins,
        centre_bin,
        grid: Grid { rows, columns, pixel_bins, axis_on_pixel: random.random_bool(0.2) },
        footprint: *[Footprint::Strip, Footprint::Line].choose(random).unwrap(),
    };
    (System::Parallel(beam), *[1, 1, 2, 3, 5, 37].choose(random).unwrap())
}

/// Both directions equal the unfolded matrix's, which makes each the other's transpose.
fn assert_projects_as_its_matrix<B: Backend>(
    backend: &B,
    system: &System,
    slices: usize,
    tolerance: f64,
) {
    assert_projects_within(backend, system, slices, tolerance, System::MATRIX_BYTES);
}

fn assert_projects_within<B: Backend>(
    backend: &B,
    system: &System,
    slices: usize,
    tolerance: f64,
    matrix_bytes: f64,
) {
    let projector = system.projector_within(backend, slices, 1, matrix_bytes).unwrap();
    let matrix = system.to_matrix().unwrap();
    let [image, data] = [projector.image_shape(), projector.data_shape()]
        .map(|shape| random_array(shape, &mut seeded(0)));
    let (forward, back) =
        (projector.project(image.view()).unwrap(), projector.back_project(data.view()).unwrap());
    let reference = Reference::new(matrix, vec![0.0; data.len() / slices]);
    for slice in 0..slices {
        let expected = reference.means(&image.index_axis(Axis(0), slice).flatten().to_vec());
        assert_close!(forward.index_axis(Axis(1), slice), &expected, tolerance, "{system:.0?}");
        let data = data.index_axis(Axis(1), slice).flatten().to_vec();
        assert_close!(back.index_axis(Axis(0), slice), &reference.back(|row| data[row]), tolerance);
    }
    assert_near!((forward * data).sum() / (back * image).sum(), 1.0, tolerance);
}

#[test]
fn folded_equals_unfolded_on_every_instruction_set() {
    let mut symmetries = Vec::new();
    for (system, slices) in (0..150).map(random_scan) {
        for cpu in Cpu::<f64>::each_instruction_set() {
            assert_projects_as_its_matrix(&cpu, &system, slices, 1e-11);
        }
        for cpu in Cpu::<f32>::each_instruction_set() {
            assert_projects_as_its_matrix(&cpu, &system, slices, 1e-6);
        }
        symmetries.push(system.projector(&Cpu::<f32>::new(), slices).unwrap().symmetries());
    }
    assert!([1, 2, 4, 8].iter().all(|count| symmetries.contains(count)));
}

/// A chord near the grid's axes changes fast with position, which magnifies rounding.
const COMPUTED_F32: f64 = 1e-5;

#[test]
fn computed_entries_equal_stored_ones() {
    let gpu = gpu();
    for seed in 0..120 {
        let (System::Parallel(mut beam), slices) = random_scan(seed) else { unreachable!() };
        beam.grid.pixel_bins *=
            [1.0f64, 1.0, 2.0, 0.5, 0.13, 2.7][seed as usize % 6].min(beam.bins as f64 / 6.0);
        let system = System::Parallel(beam);
        assert_projects_within(&Cpu::<f64>::new(), &system, slices, 1e-11, 0.0);
        for cpu in Cpu::<f32>::each_instruction_set() {
            assert_projects_within(&cpu, &system, slices, COMPUTED_F32, 0.0);
        }
        if let Some(gpu) = gpu.as_ref().filter(|_| seed < 40) {
            assert_projects_within(gpu, &system, slices, COMPUTED_F32, 0.0);
        }
    }
}

/// Far from the axis, a position in `f32` would be wrong by a thousandth of a bin.
#[test]
fn computed_entries_keep_their_digits_in_a_wide_image() {
    let angles = vec![0.01, 17.0, 44.9, 135.3];
    let beam = ParallelBeam {
        grid: Grid::new(9, 20_001),
        centre_bin: 10_000.3,
        ..ParallelBeam::new(angles, 20_001)
    };
    let system = System::Parallel(beam);
    assert_projects_within(&Cpu::<f32>::new(), &system, 1, COMPUTED_F32, 0.0);
    let Some(gpu) = gpu() else { return };
    assert_projects_within(&gpu, &system, 1, COMPUTED_F32, 0.0);
}

#[test]
fn the_gpu_equals_the_cpu_with_any_shards_and_workgroups() {
    let usual = GpuOptions::default();
    let small = GpuOptions { shard_bytes: 64 << 10, ..usual.clone() };
    let odd = GpuOptions { shard_bytes: 4000, workgroup: 64, team: 8, ..usual.clone() };
    for (options, seeds) in [(usual, 0..12), (small, 0..12), (odd, 12..15)] {
        let Some(gpu) = gpu_with(options) else { return };
        for (system, slices) in seeds.map(random_scan) {
            assert_projects_as_its_matrix(&gpu, &system, slices, 1e-6);
            let [views, bins] = system.data_shape();
            let counts = random_array([views, slices, bins], &mut seeded(5));
            let scan = Measurement::of(counts.view());
            let expected = ml_em(&Cpu::<f32>::new(), &system, scan, 50);
            assert_close!(&ml_em(&gpu, &system, scan, 50), &expected, 1e-4);
        }
    }
}

#[test]
fn a_matrix_of_many_shards_gives_the_same_image() {
    let Some(gpu) = gpu_with(GpuOptions { shard_bytes: 64 << 10, ..GpuOptions::default() }) else {
        return;
    };
    let system = System::Parallel(ParallelBeam::new(even_angles_deg(90, 180.0, 0.0, false), 96));
    let counts: Array3<f64> = fixture_array("scans/parallel/sinogram.npy")
        .insert_axis(Axis(1))
        .into_dimensionality()
        .unwrap();
    let scan = Measurement::of(counts.view());
    assert_close!(
        &ml_em(&gpu, &system, scan, 50),
        &ml_em(&Cpu::<f64>::new(), &system, scan, 50),
        1e-4
    );
}

#[test]
fn rows_may_be_very_long() {
    let columns = 700_001;
    let mut entries = sprs::TriMatI::new((3, columns));
    for column in 0..columns {
        entries.add_triplet(1, column, 1.0 + (column % 7) as f64);
    }
    entries.add_triplet(0, 5, 2.0);
    entries.add_triplet(2, 70_000, 3.0);
    let system = System::Matrix(Arc::new(UserMatrix::new(entries.to_csr(), [1, columns]).unwrap()));
    assert_projects_as_its_matrix(&Cpu::<f32>::new(), &system, 1, 1e-5);
    for slices in [1, 5] {
        let Some(gpu) = gpu() else { return };
        assert_projects_as_its_matrix(&gpu, &system, slices, 1e-5);
    }
}

#[test]
fn a_stack_too_large_for_the_gpu_runs_in_slabs() {
    let Some(_) = gpu() else { return };
    let folder = Folder::new();
    folder.save("y.npy", &random_array([24, 83, 24], &mut seeded(6)));
    let scan = "y.npy --arc 180 --iterations 30";
    let [_, remarks] = folder.says(&format!("{scan} --backend gpu --gpu-memory 0.6 -o slabs.npy"));
    assert!(remarks.contains("in slabs of"), "{remarks}");
    assert_close!(&folder.load("slabs.npy"), &folder.image(&format!("{scan} --backend cpu")), 1e-4);
    folder.refuses(
        &format!("{scan} --backend gpu --gpu-memory 0.01"),
        1,
        &["GPU memory", "--backend cpu"],
    );
}

#[test]
fn the_image_does_not_depend_on_the_threads() {
    let folder = Folder::new();
    let [one, three, seven] = [1, 3, 7].map(|threads| {
        let facts = folder.run(&format!(
            "--phantom torso.png --size 141 --iterations 9 --threads {threads} -o a.npy"
        ));
        (folder.bytes("a.npy"), facts["log_likelihood"].clone())
    });
    assert!(one == three && one == seven);
}

#[test]
fn a_software_adapter_is_used_only_on_request_and_is_named() {
    let Some(gpu) = gpu() else { return };
    let folder = Folder::new();
    let asked = folder.run("--phantom rods.png --size 16 --backend gpu");
    assert_eq!(
        (&asked["backend"], &asked["device"]),
        (&"gpu".into(), &gpu.adapter().to_string().into())
    );
    // So many iterations would repay opening a GPU, and the tolerance ends them at once.
    let long = folder.run("--phantom rods.png --size 64 --iterations 100000000 --tolerance 0.1");
    assert_eq!(long["backend"], if gpu.adapter().is_hardware() { "gpu" } else { "cpu" });
    assert_eq!(folder.run("devices")["adapters"][0]["name"], gpu.adapter().name);
    let [table, _] = folder.says("bench --sizes 17 --iterations 3");
    assert_eq!(table.contains("software adapter"), !gpu.adapter().is_hardware());
    assert!(number(&folder.run("bench --sizes 17")["rows"][0]["gpu"][0]["difference"]) < 1e-4);
}

#[test]
fn asking_for_a_missing_gpu_never_falls_back() {
    let output = Folder::new()
        .command("--phantom rods.png --backend gpu")
        .env("WGPU_BACKEND", "gl")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no GPU was found"));
}
