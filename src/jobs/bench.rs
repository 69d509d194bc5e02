//! `recon bench`: the GPU against the CPU.

use ndarray::Array3;

use super::engine::{self, Engine};
use super::phantom::load_phantom;
use super::solve::{Problem, Solution};
use super::{Feedback, Size};
use crate::backend::{Adapter, Cpu, Gpu, GpuOptions};
use crate::error::{Error, Result, ensure};
use crate::geometry::{ParallelBeam, even_angles_deg};
use crate::projector::System;
use crate::tomography::Measurement;
use crate::{memory, phantom};

/// Options of `recon bench`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Image sizes, each with as many views [default: 64,128,256,512 and a stack]
    #[arg(long, value_name = "N,N,…", value_delimiter = ',')]
    pub sizes: Vec<usize>,
    /// Slices at each size [default: 1]
    #[arg(long, value_name = "N")]
    pub slices: Option<usize>,
    /// Iterations to time [default: 100, or 5 on a software adapter]
    #[arg(long, value_name = "N")]
    pub iterations: Option<usize>,
    /// Also time the GPU with other workgroup shapes
    #[arg(long)]
    pub sweep: bool,
    /// Use this GPU, by its number in `recon devices`
    #[arg(long, value_name = "N")]
    pub device: Option<usize>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
}

/// What `recon bench` measured.
#[derive(Debug, serde::Serialize)]
pub struct Facts {
    /// The vector instructions and threads.
    pub cpu: String,
    /// The adapter, if there is one.
    pub gpu: Option<Adapter>,
    /// Iterations in each timing.
    pub iterations: usize,
    /// One for each problem.
    pub rows: Vec<Row>,
}

/// One problem's timings.
#[derive(Debug, serde::Serialize)]
pub struct Row {
    /// Pixels a side, bins, and views.
    pub size: usize,
    /// Slices in the stack.
    pub slices: usize,
    /// For one iteration.
    pub cpu_seconds: f64,
    /// With the default workgroup shape first.
    pub gpu: Vec<GpuTiming>,
}

/// A problem on the GPU, with one workgroup shape.
#[derive(Debug, serde::Serialize)]
pub struct GpuTiming {
    /// Threads in a workgroup.
    pub workgroup: usize,
    /// Threads that share a matrix row.
    pub team: usize,
    /// For one iteration.
    pub seconds: f64,
    /// The relative L2 difference of its image from the CPU's.
    pub difference: f64,
}

/// Times ML-EM on both backends.
pub fn run(options: &Options, feedback: &dyn Feedback) -> Result<Facts> {
    ensure!(
        options.iterations != Some(0) && options.slices != Some(0) && !options.sizes.contains(&0),
        Usage,
        "--sizes, --slices and --iterations must be at least 1"
    );
    let adapter = match engine::adapter(options.device) {
        Err(Error::Device(_)) if options.device.is_none() => {
            feedback.remark("no GPU was found, so only the CPU is timed");
            None
        }
        found => Some(found?),
    };
    let is_slow = adapter.as_ref().is_some_and(|adapter| !adapter.is_hardware());
    let iterations = options.iterations.unwrap_or(if is_slow { 5 } else { 100 });
    let sizes = match (&options.sizes[..], is_slow) {
        ([], true) => &[64, 128, 256],
        ([], false) => &[64, 128, 256, 512][..],
        (sizes, _) => sizes,
    };
    let mut problems: Vec<_> =
        sizes.iter().map(|&size| (size, options.slices.unwrap_or(1))).collect();
    if options.sizes.is_empty() && options.slices.is_none() {
        problems.push((128, if is_slow { 16 } else { 128 }));
    }

    let usual = GpuOptions::default();
    let mut shapes = vec![(usual.workgroup, usual.team)];
    if options.sweep {
        let others = [64, 128, 256]
            .into_iter()
            .flat_map(|workgroup| [8, 16, 32, 64].map(|team| (workgroup, team)));
        shapes.extend(others.filter(|&shape| shape != (usual.workgroup, usual.team)));
    }
    engine::with_threads(options.threads, || {
        let time = |&(size, slices): &(usize, usize)| {
            time(size, slices, iterations, adapter.as_ref(), &shapes)
        };
        let rows = problems.iter().map(time).collect::<Result<_>>()?;
        Ok(Facts {
            cpu: Engine::Single(Cpu::new()).describe().device,
            gpu: adapter.clone(),
            iterations,
            rows,
        })
    })
}

fn time(
    size: usize,
    slices: usize,
    iterations: usize,
    adapter: Option<&Adapter>,
    shapes: &[(usize, usize)],
) -> Result<Row> {
    memory::require(16.0 * slices as f64 * (size as f64).powi(2), "the benchmark")?;
    let (torso, _) = load_phantom(&"torso.png".into(), Some(Size([size; 2])))?;
    let truth = Array3::from_shape_fn((slices, size, size), |(slice, row, column)| {
        torso[[0, row, column]] * (1 + slice % 7) as f64
    });
    let system =
        System::Parallel(ParallelBeam::new(even_angles_deg(size, 180.0, 0.0, false), size));
    let mut counts = system.projector(&Cpu::<f32>::new(), slices)?.project(truth.view())?;
    phantom::draw_counts(&mut counts, 0);

    let problem = Problem::new(&system, Measurement::of(counts.view()), iterations);
    let seconds = |solution: &Solution| solution.outcome.seconds / iterations as f64;
    let on_cpu = Engine::Single(Cpu::new()).run(&problem)?;
    let mut gpu = Vec::new();
    for (adapter, &(workgroup, team)) in adapter.into_iter().cycle().zip(shapes) {
        let engine = Engine::Gpu(Gpu::open(
            adapter,
            GpuOptions { workgroup, team, ..GpuOptions::default() },
        )?);
        // The first run compiles the shaders.
        engine.run(&Problem { iterations: 1, ..problem })?;
        let on_gpu = engine.run(&problem)?;
        let difference = phantom::relative_error(on_gpu.image.view(), on_cpu.image.view());
        gpu.push(GpuTiming { workgroup, team, seconds: seconds(&on_gpu), difference });
    }
    Ok(Row { size, slices, cpu_seconds: seconds(&on_cpu), gpu })
}
