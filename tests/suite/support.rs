//! What the tests share: fixtures, a folder to run the command in, and a plain reference.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use ndarray::{Array, Array3, ArrayD, ArrayRef, Dimension};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use recon::backend::{Adapter, Backend, Cpu, Gpu, GpuOptions};
use recon::io::{self, Outputs, Precision};
use recon::projector::System;
use recon::tomography::{Measurement, Model, Reconstruction};
use serde_json::Value;

pub type Matrix = sprs::CsMatI<f64, u32, usize>;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn fixture_array(name: &str) -> ArrayD<f64> {
    io::read_array(&fixture(name)).unwrap()
}

pub fn fixture_json(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixture(name)).unwrap()).unwrap()
}

/// The numbers of a JSON value, in order, however they are nested.
pub fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        _ => vec![number(value)],
    }
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

/// Reports a skipped test, or fails it if the environment variable `required_by` is set.
pub fn skip(reason: &str, required_by: &str) {
    assert!(std::env::var_os(required_by).is_none(), "{reason}, but {required_by} is set");
    // Written directly, because the test harness hides `eprintln!`.
    let test = std::thread::current();
    let line = format!("SKIPPED {}: {reason}\n", test.name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// A file of other people's data. Tests that need one are ignored unless they are asked for.
pub fn public(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("RECON_PUBLIC_DATA").expect("RECON_PUBLIC_DATA is set")).join(name)
}

pub fn gpu_with(options: GpuOptions) -> Option<Gpu> {
    static ADAPTER: OnceLock<Option<Adapter>> = OnceLock::new();
    let adapter = ADAPTER.get_or_init(|| Adapter::all().into_iter().next());
    if adapter.is_none() {
        skip("its GPU part, for there is no adapter", "RECON_REQUIRE_GPU");
    }
    adapter.as_ref().map(|adapter| Gpu::open(adapter, options).unwrap())
}

pub fn gpu() -> Option<Gpu> {
    gpu_with(GpuOptions::default())
}

/// The values of `--backend` that can be tested here.
pub fn backends() -> Vec<&'static str> {
    ["cpu"].into_iter().chain(gpu().map(|_| "gpu")).collect()
}

/// `‖actual − expected‖ / ‖expected‖`.
#[track_caller]
pub fn difference<'a>(
    actual: impl IntoIterator<Item = &'a f64>,
    expected: impl IntoIterator<Item = &'a f64>,
) -> f64 {
    let (actual, expected) = (Vec::from_iter(actual), Vec::from_iter(expected));
    assert_eq!(actual.len(), expected.len());
    let error: f64 = actual.iter().zip(&expected).map(|(&a, &b)| (a - b).powi(2)).sum();
    (error / expected.iter().map(|b| b.powi(2)).sum::<f64>()).sqrt()
}

/// Asserts that the relative L2 difference is within a tolerance.
macro_rules! assert_close {
    ($actual:expr, $expected:expr, $tolerance:expr) => {
        assert_close!($actual, $expected, $tolerance, "")
    };
    ($actual:expr, $expected:expr, $tolerance:expr, $($context:tt)+) => {{
        let difference = $crate::support::difference($actual, $expected);
        assert!(difference <= $tolerance, "differs by {difference:e} {}", format!($($context)+));
    }};
}

/// Asserts that two numbers are within an absolute tolerance.
macro_rules! assert_near {
    ($actual:expr, $expected:expr, $tolerance:expr) => {
        assert_near!($actual, $expected, $tolerance, "")
    };
    ($actual:expr, $expected:expr, $tolerance:expr, $($context:tt)+) => {{
        let (actual, expected): (f64, f64) = ($actual, $expected);
        let context = format!($($context)+);
        assert!((actual - expected).abs() <= $tolerance, "{actual} is not {expected} {context}");
    }};
}
pub(crate) use {assert_close, assert_near};

pub fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub fn random_array(shape: [usize; 3], random: &mut ChaCha8Rng) -> Array3<f64> {
    Array::from_shape_simple_fn(shape, || random.random_range(0.1..1.0))
}

pub fn ml_em<B: Backend>(
    backend: &B,
    system: &System,
    scan: Measurement,
    iterations: usize,
) -> Array3<f64> {
    let projector = system.projector(backend, scan.counts.dim().1).unwrap();
    let model = Model::new(&*projector, scan).unwrap();
    let mut reconstruction = Reconstruction::new(&model, None).unwrap();
    recon::em::run(&mut reconstruction, iterations, &mut []).unwrap();
    reconstruction.image().unwrap()
}

/// Asserts `⟨Px, y⟩ = ⟨x, Pᵀy⟩`, that subsets change nothing, and that the GPU agrees.
pub fn assert_is_transposed_on_both_backends(system: &System, slices: usize, subsets: usize) {
    let whole = system.projector(&Cpu::<f64>::new(), slices).unwrap();
    let [image, data] = [whole.image_shape(), whole.data_shape()]
        .map(|shape| random_array(shape, &mut seeded(9)) - 0.4);
    let (forward, back) =
        (whole.project(image.view()).unwrap(), whole.back_project(data.view()).unwrap());
    assert_near!((&forward * &data).sum() / (&back * &image).sum(), 1.0, 1e-11);

    let on_cpu = system.projector_with_subsets(&Cpu::<f32>::new(), slices, subsets).unwrap();
    assert_close!(&on_cpu.project(image.view()).unwrap(), &forward, 1e-5);
    assert_close!(&on_cpu.back_project(data.view()).unwrap(), &back, 1e-5);
    let Some(gpu) = gpu() else { return };
    let on_gpu = system.projector_with_subsets(&gpu, slices, subsets).unwrap();
    assert_close!(&on_gpu.project(image.view()).unwrap(), &forward, 1e-5);
    assert_close!(&on_gpu.back_project(data.view()).unwrap(), &back, 1e-5);
}

/// One slice's Poisson model, written as plainly as it can be.
pub struct Reference {
    pub matrix: Matrix,
    pub counts: Vec<f64>,
    pub factors: Vec<f64>,
    pub background: Vec<f64>,
}

impl Reference {
    pub fn new(matrix: Matrix, counts: Vec<f64>) -> Self {
        let rows = counts.len();
        Self { matrix, counts, factors: vec![1.0; rows], background: vec![0.0; rows] }
    }

    pub fn means(&self, image: &[f64]) -> Vec<f64> {
        let mut means = self.background.clone();
        for (weight, (row, column)) in &self.matrix {
            means[row as usize] += self.factors[row as usize] * weight * image[column as usize];
        }
        means
    }

    /// `Pᵀ(factors · value)`.
    pub fn back(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut image = vec![0.0; self.matrix.cols()];
        for (weight, (row, column)) in &self.matrix {
            image[column as usize] += self.factors[row as usize] * weight * value(row as usize);
        }
        image
    }

    pub fn flat(&self) -> Vec<f64> {
        let sensitivity = self.back(|_| 1.0);
        let means = self.means(&vec![1.0; sensitivity.len()]);
        let counts: f64 = self.counts.iter().zip(means).filter(|x| x.1 > 0.0).map(|x| x.0).sum();
        let level = counts / sensitivity.iter().sum::<f64>();
        sensitivity.iter().map(|&seen| if seen > 0.0 { level } else { 0.0 }).collect()
    }

    /// The EM update from the rows that `uses` accepts.
    pub fn update(&self, image: &mut [f64], uses: impl Fn(usize) -> bool) {
        let means = self.means(image);
        let ratio = |row: usize| if means[row] > 0.0 { self.counts[row] / means[row] } else { 0.0 };
        let back = self.back(|row| f64::from(uses(row)) * ratio(row));
        for ((pixel, back), seen) in
            image.iter_mut().zip(back).zip(self.back(|row| uses(row).into()))
        {
            *pixel *= if seen > 0.0 { back / seen } else { 1.0 };
        }
    }

    pub fn ml_em(&self, iterations: usize) -> Vec<f64> {
        let mut image = self.flat();
        (0..iterations).for_each(|_| self.update(&mut image, |_| true));
        image
    }

    pub fn log_likelihood(&self, image: &[f64]) -> f64 {
        let terms = self.counts.iter().zip(self.means(image)).filter(|&(_, mean)| mean > 0.0);
        terms.map(|(counts, mean)| counts * mean.ln() - mean).sum()
    }
}

/// An empty folder to run `recon` in.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn save<D: Dimension>(&self, name: &str, array: &ArrayRef<f64, D>) {
        let output = Outputs::new([]).claim(&self.path(name), io::ARRAY_FORMATS).unwrap();
        io::write_array(&output, array.view().into_dyn(), Precision::F64).unwrap();
    }

    pub fn load(&self, name: &str) -> ArrayD<f64> {
        io::read_array(&self.path(name)).unwrap()
    }

    /// Arguments are split at spaces. `@name` is a fixture, and `^name` a file of public data.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_recon"));
        command.current_dir(&self.0);
        command.args(arguments.split_whitespace().map(|argument| match argument.split_at(1) {
            ("@", name) => fixture(name),
            ("^", name) => public(name),
            _ => argument.into(),
        }));
        command
    }

    /// Standard output and standard error of a run that must succeed.
    #[track_caller]
    pub fn says(&self, arguments: &str) -> [String; 2] {
        let output = self.command(arguments).output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert!(output.status.success(), "recon {arguments}: {out}{err}");
        [out, err]
    }

    /// The JSON of a run that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.says(&format!("{arguments} --json"))[0]).unwrap()
    }

    /// The image of a run that must succeed.
    #[track_caller]
    pub fn image(&self, arguments: &str) -> ArrayD<f64> {
        self.run(&format!("{arguments} -o image.npy"));
        self.load("image.npy")
    }

    /// Asserts that a run fails with one line that has all these phrases, and writes nothing.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, status: i32, phrases: &[&str]) {
        let before = self.files();
        let output = self.command(arguments).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        let errors: Vec<_> = message.lines().filter(|line| !line.starts_with("note: ")).collect();
        assert_eq!(output.status.code(), Some(status), "recon {arguments}: {message}");
        assert!(errors.len() == 1 && output.stdout.is_empty(), "recon {arguments}: {message}");
        for phrase in phrases {
            assert!(errors[0].contains(phrase), "recon {arguments}: no {phrase:?} in {message}");
        }
        assert_eq!(self.files(), before, "recon {arguments}");
    }
}
