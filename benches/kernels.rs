//! The share of this machine's limits that each CPU kernel reaches, on each instruction set.
//!
//!     cargo bench --bench kernels
//!
//! A product counts the multiply-adds of its non-zeros. Any other kernel counts each of its arrays
//! once, so one that does much arithmetic has a low share of the memory's limit.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use fearless_simd::{Level, Simd, SimdBase, SimdFloat, dispatch};
use ndarray::Array3;
use rayon::prelude::*;
use recon::Result;
use recon::backend::{Backend, Cpu, Direction, Folding, Kernel, RowBlocks, Shadows};
use recon::em::{self, Observer};
use recon::geometry::{Blur, Footprint, ParallelBeam, SpectCamera, SpectView, even_angles_deg};
use recon::io::{self, Scanner};
use recon::monitor::{Goals, Tracker};
use recon::projector::{Pet, Spect, System, UserMatrix};
use recon::tomography::{Measurement, Method, Model, Potential, Prior, Reconstruction};

const ITERATIONS: usize = 4;

/// Seconds, multiply-adds and bytes.
type Cost = [f64; 3];

/// A backend that keeps each kernel's cost.
#[derive(Clone)]
struct Timed {
    cpu: Cpu<f32>,
    /// Of one projection with computed entries.
    multiply_adds: f64,
    costs: Arc<Mutex<BTreeMap<&'static str, Cost>>>,
}

struct Sparse {
    matrix: <Cpu<f32> as Backend>::Sparse,
    /// If they are stored: the entries, and the columns.
    stored: Option<[f64; 2]>,
}

impl Timed {
    fn time(
        &self,
        name: &'static str,
        work: [f64; 2],
        run: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let started = Instant::now();
        run()?;
        let cost = [started.elapsed().as_secs_f64(), work[0], work[1]];
        let mut costs = self.costs.lock().unwrap();
        costs.entry(name).or_default().iter_mut().zip(cost).for_each(|(sum, part)| *sum += part);
        Ok(())
    }
}

fn bytes(inputs: &[&Vec<f32>], outputs: &[&mut Vec<f32>]) -> f64 {
    let arrays = inputs.iter().copied().chain(outputs.iter().map(|output| &**output));
    let distinct: BTreeMap<_, _> = arrays.map(|array| (array.as_ptr(), array.len())).collect();
    4.0 * distinct.values().sum::<usize>() as f64
}

impl Backend for Timed {
    type Real = f32;
    type Array = Vec<f32>;
    type Sparse = Sparse;
    const QUEUES: bool = false;

    fn zeros(&self, len: usize) -> Result<Vec<f32>> {
        self.cpu.zeros(len)
    }

    fn upload(&self, values: Vec<f32>) -> Result<Vec<f32>> {
        Ok(values)
    }

    fn read(&self, array: &Vec<f32>) -> Result<Vec<f32>> {
        self.cpu.read(array)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn pack(&self, rows: &dyn RowBlocks, folding: Option<Folding>, width: usize) -> Result<Sparse> {
        let count = |block| {
            let mut entries = Vec::new();
            rows.fill(block, &mut entries);
            entries.len() as f64
        };
        let stored = Some([rows.blocks().into_par_iter().map(count).sum(), rows.columns() as f64]);
        Ok(Sparse { matrix: self.cpu.pack(rows, folding, width)?, stored })
    }

    fn cast(
        &self,
        shadows: &Shadows,
        direction: Direction,
        folding: Folding,
        width: usize,
    ) -> Result<Sparse> {
        Ok(Sparse { matrix: self.cpu.cast(shadows, direction, folding, width)?, stored: None })
    }

    fn multiply(&self, matrix: &Sparse, input: &Vec<f32>, output: &mut Vec<f32>) -> Result<()> {
        let arrays = bytes(&[input], &[output]);
        let (name, work) = match matrix.stored {
            Some([entries, columns]) => {
                ("multiply", [entries * input.len() as f64 / columns, 6.0 * entries + arrays])
            }
            None => ("cast", [self.multiply_adds, arrays]),
        };
        self.time(name, work, || self.cpu.multiply(&matrix.matrix, input, output))
    }

    fn launch<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&Vec<f32>; IN],
        outputs: [&mut Vec<f32>; OUT],
    ) -> Result<()> {
        // Each of these calls touches only a part of its arrays, which `report` allows for.
        let is_partial = MARCHING.contains(&K::NAME);
        let work = [0.0, if is_partial { 0.0 } else { bytes(&inputs, &outputs) }];
        self.time(K::NAME, work, || self.cpu.launch(kernel, items, inputs, outputs))
    }

    fn reduce<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&Vec<f32>; IN],
        outputs: [&mut Vec<f32>; OUT],
        into: (&mut Vec<f32>, usize),
    ) -> Result<()> {
        let work = [0.0, bytes(&inputs, &outputs)];
        self.time(K::NAME, work, || self.cpu.reduce(kernel, items, inputs, outputs, into))
    }
}

/// SPECT's kernels, each of which moves one volume for every view.
const MARCHING: [&str; 3] = ["approach", "recede", "unrotate"];

#[inline(always)]
fn multiply_add<S: Simd>(simd: S) -> f64 {
    let (mut sums, factor) =
        black_box(([S::f32s::splat(simd, 1.0); 12], S::f32s::splat(simd, 0.5)));
    for _ in 0..1_000_000 {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums);
    12e6 * S::f32s::LEN as f64
}

/// The most multiply-adds, and the most bytes read, in a second.
fn limits() -> [f64; 2] {
    let best = |work: &dyn Fn() -> f64| {
        let rate = |_| (Instant::now(), work());
        (0..20)
            .map(rate)
            .map(|(started, done)| done / started.elapsed().as_secs_f64())
            .fold(0.0, f64::max)
    };
    let words = vec![1u64; 64 << 20];
    let read = |words: &[u64]| {
        black_box(dispatch!(Level::new(), _ => words.iter().fold(0, |all, word| all ^ word)));
        size_of_val(words) as f64
    };
    let arithmetic = || rayon::broadcast(|_| dispatch!(Level::new(), simd => multiply_add(simd)));
    [best(&|| arithmetic().iter().sum()), best(&|| words.par_chunks(1 << 18).map(read).sum())]
}

struct Workload {
    name: &'static str,
    system: System,
    slices: usize,
    subsets: usize,
    method: Method,
    has_prior: bool,
}

fn workloads() -> Result<Vec<Workload>> {
    let plain = |name, system, slices| Workload {
        name,
        system,
        slices,
        subsets: 1,
        method: Method::Em,
        has_prior: false,
    };
    let beam = |size, views, arc| ParallelBeam::new(even_angles_deg(views, arc, 0.0, false), size);
    let own = UserMatrix::new(System::Parallel(beam(256, 256, 180.0)).to_matrix()?, [256; 2])?;
    let deep = || System::Parallel(beam(128, 128, 180.0));

    let view = |angle_deg| SpectView { angle_deg, radius_mm: 260.0, offset_mm: 0.0 };
    let views = even_angles_deg(120, 360.0, 0.0, false).into_iter().map(view).collect();
    let is_in_body = |row: usize, column: usize| {
        f64::hypot((column as f64 - 63.5) / 41.0, (row as f64 - 63.5) / 29.0) < 1.0
    };
    let spect = Spect {
        camera: SpectCamera::new(views, [128; 2], [4.0; 2]),
        blur: Some(Blur { face_mm: 1.466, slope: 0.0163, intrinsic_mm: 0.0 }),
        attenuation_per_cm: Some(Array3::from_shape_fn([128; 3], |(_, row, column)| {
            0.15 * f64::from(is_in_body(row, column))
        })),
    };
    let header = concat!(env!("CARGO_MANIFEST_DIR"), "/phantoms/ecat953.hs");
    let Scanner::Pet(scanner) =
        io::read_acquisition(header.as_ref(), &Default::default(), false)?.scanner
    else {
        unreachable!("it is a PET header")
    };
    let (sinograms, grid) = (scanner.sinograms(), scanner.grid(Some(128), None)?);
    let pet = Pet { scanner, grid, resolution_fwhm_mm: Some(5.0) };

    let lines = ParallelBeam { footprint: Footprint::Line, ..beam(512, 512, 180.0) };
    let lopsided = ParallelBeam { centre_bin: 127.2, ..beam(256, 256, 171.0) };
    Ok(vec![
        plain("512², 8 lanes", System::Parallel(beam(512, 512, 180.0)), 1),
        plain("256², 1 lane", System::Parallel(lopsided), 1),
        plain("512², lines", System::Parallel(lines), 1),
        plain("own matrix", System::Matrix(Arc::new(own)), 1),
        Workload { has_prior: true, ..plain("stack, prior", deep(), 512) },
        Workload {
            has_prior: true,
            method: Method::Conjugate,
            ..plain("stack, conjugate", deep(), 512)
        },
        Workload { subsets: 8, ..plain("SPECT", System::Spect(Arc::new(spect)), 128) },
        Workload { subsets: 32, ..plain("PET", System::Pet(Arc::new(pet)), sinograms) },
    ])
}

fn report(workload: &Workload, cpu: &Cpu<f32>, limits: [f64; 2]) -> Result<()> {
    let Workload { name, system, slices, subsets, method, has_prior } = workload;
    let multiply_adds = system.entries() * *slices as f64;
    let backend = Timed { cpu: cpu.clone(), multiply_adds, costs: Arc::default() };
    let projector = system.projector_with_subsets(&backend, *slices, *subsets)?;
    let counts = Array3::from_shape_fn(projector.data_shape(), |(view, _, bin)| {
        (9 + (view + bin) % 5) as f64
    });
    let spacing = recon::geometry::Spacing { slice: Some(1.0), row: 1.0, column: 1.0 };
    let prior = has_prior.then_some(Prior { potential: Potential::Quadratic, beta: 1.0, spacing });
    let model = Model::new(&*projector, Measurement::of(counts.view()))?.with_prior(prior)?;
    let mut run = Reconstruction::with_method(&model, None, *method)?;
    let mut tracker = has_prior.then(|| Tracker::new(&run, Goals::default())).transpose()?;
    let mut observers =
        Vec::from_iter(tracker.as_mut().map(|tracker| tracker as &mut dyn Observer<_>));
    em::run(&mut run, 1, &mut [])?;
    backend.costs.lock().unwrap().clear();
    let seconds = em::run(&mut run, ITERATIONS, &mut observers)?.seconds;

    let volumes = (projector.image_layout().values() * counts.dim().0 * ITERATIONS) as f64;
    for (kernel, &[time, mut products, mut bytes]) in backend.costs.lock().unwrap().iter() {
        if MARCHING.contains(kernel) {
            // Four bytes for each voxel within the circle.
            bytes = 4.0 * std::f64::consts::FRAC_PI_4 * volumes;
        } else if *kernel == "multiply" && matches!(system, System::Parallel(_)) {
            products = 2.0 * multiply_adds * ITERATIONS as f64;
        }
        let [share, arithmetic, memory] =
            [time / seconds, products / time / limits[0], bytes / time / limits[1]]
                .map(|part| 100.0 * part);
        if share > 0.1 {
            println!(
                "{:8} {name:17} {kernel:17} {share:5.1}% {arithmetic:9.0}% {memory:5.0}%",
                cpu.instruction_set()
            );
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    // Inside the pool, as in the command, so that this thread works too.
    rayon::scope(|_| {
        let limits = limits();
        println!(
            "{:.0} billion multiply-adds and {:.0} GB a second",
            limits[0] / 1e9,
            limits[1] / 1e9
        );
        println!("{:44}   time arithmetic memory", "");
        for workload in workloads()? {
            for cpu in Cpu::each_instruction_set().iter().take(2) {
                report(&workload, cpu, limits)?;
            }
        }
        Ok(())
    })
}
