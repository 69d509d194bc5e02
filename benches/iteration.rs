//! Criterion benchmarks of set-up and of one iteration, on the CPU and on any real GPU.

use criterion::{Criterion, criterion_group, criterion_main};
use ndarray::Array3;
use recon::backend::{Adapter, Backend, Cpu, Gpu, GpuOptions};
use recon::em;
use recon::geometry::{ParallelBeam, even_angles_deg};
use recon::projector::System;
use recon::tomography::{Measurement, Model, Reconstruction};

fn time_backend<B: Backend>(criterion: &mut Criterion, name: &str, backend: &B) {
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10);
    for (size, slices) in [(128, 1), (256, 1), (512, 1), (128, 128)] {
        let angles = even_angles_deg(size, 180.0, 0.0, false);
        let system = System::Parallel(ParallelBeam::new(angles, size));
        let counts = Array3::from_elem((size, slices, size), 10.0);
        let scan = Measurement::of(counts.view());

        group.bench_function(format!("set-up/{size}x{slices}"), |bencher| {
            bencher.iter(|| Model::new(&*system.projector(backend, slices)?, scan).map(drop));
        });
        group.bench_function(format!("iteration/{size}x{slices}"), |bencher| {
            let projector = system.projector(backend, slices).unwrap();
            let model = Model::new(&*projector, scan).unwrap();
            bencher.iter_custom(|iterations| {
                let mut reconstruction = Reconstruction::new(&model, None).unwrap();
                // Inside the pool, as in the command, so that this thread works too.
                let mut run = || em::run(&mut reconstruction, iterations as usize, &mut []);
                std::time::Duration::from_secs_f64(rayon::scope(|_| run()).unwrap().seconds)
            });
        });
    }
}

fn all(criterion: &mut Criterion) {
    time_backend(criterion, "cpu", &Cpu::<f32>::new());
    if let Some(adapter) = Adapter::all().into_iter().find(Adapter::is_hardware) {
        time_backend(criterion, "gpu", &Gpu::open(&adapter, GpuOptions::default()).unwrap());
    }
}

criterion_group!(benches, all);
criterion_main!(benches);
