//! Choosing where a job runs.

use super::Feedback;
use crate::backend::{Adapter, Backend, Cpu, Gpu, GpuOptions};
use crate::error::{Error, Result, ensure};
use crate::io::Precision;

/// Opening a GPU, compiling shaders and uploading a matrix take about this long.
const GPU_OPENING_SECONDS: f64 = 1.0;

/// Which backend to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendChoice {
    /// A real GPU when the job repays opening it, and otherwise the CPU
    #[default]
    Auto,
    /// The CPU
    Cpu,
    /// The best adapter, even a software one, and never the CPU backend
    Gpu,
}

/// Options that say where to compute.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Where to run")]
pub struct ComputeOptions {
    /// Where to compute
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub backend: BackendChoice,
    /// The number type of the arithmetic and of the files written [default: f32; f64 for verify and ecm]
    #[arg(long, value_enum, ignore_case = true)]
    pub precision: Option<Precision>,
    /// CPU threads; the result does not depend on them [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Use this GPU, by its number in `recon devices`
    #[arg(long, value_name = "N")]
    pub device: Option<usize>,
    /// The most GPU memory to use; a larger stack runs in slabs
    #[arg(long, value_name = "MB")]
    pub gpu_memory: Option<f64>,
}

/// Where a job ran.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Compute {
    /// `Cpu` or `Gpu`.
    pub backend: BackendChoice,
    /// The adapter, or the vector instructions and threads.
    pub device: String,
    /// The number type of the arithmetic.
    pub precision: Precision,
}

/// Work that is written once for every backend.
pub(super) trait Task {
    type Output;
    fn run<B: Backend>(&self, backend: &B) -> Result<Self::Output>;
}

#[derive(Clone)]
pub(super) enum Engine {
    Single(Cpu<f32>),
    Double(Cpu<f64>),
    Gpu(Gpu),
}

impl Engine {
    pub fn run<T: Task>(&self, task: &T) -> Result<T::Output> {
        match self {
            Self::Single(cpu) => task.run(cpu),
            Self::Double(cpu) => task.run(cpu),
            Self::Gpu(gpu) => task.run(gpu),
        }
    }

    pub fn describe(&self) -> Compute {
        let cpu = |instructions, precision| {
            let threads = rayon::current_num_threads();
            let device = format!(
                "CPU ({instructions}, {threads} thread{})",
                if threads == 1 { "" } else { "s" }
            );
            Compute { backend: BackendChoice::Cpu, device, precision }
        };
        match self {
            Self::Single(single) => cpu(single.instruction_set(), Precision::F32),
            Self::Double(double) => cpu(double.instruction_set(), Precision::F64),
            Self::Gpu(gpu) => Compute {
                backend: BackendChoice::Gpu,
                device: gpu.adapter().to_string(),
                precision: Precision::F32,
            },
        }
    }
}

impl ComputeOptions {
    /// Checks these options, and runs `job` on a pool of the threads that they ask for.
    pub(super) fn with_threads<R: Send>(
        &self,
        job: impl FnOnce() -> Result<R> + Send,
    ) -> Result<R> {
        let for_gpu = [
            ("--device", self.device.is_some()),
            ("--gpu-memory", self.gpu_memory.is_some()),
            ("--backend gpu", self.backend == BackendChoice::Gpu),
        ];
        if self.backend == BackendChoice::Cpu {
            super::refuse(&for_gpu, "--backend cpu")?;
        }
        if self.precision == Some(Precision::F64) {
            super::refuse(&for_gpu, "--precision f64: shaders compute in f32")?;
        }
        ensure!(
            self.gpu_memory.is_none_or(|megabytes| megabytes > 0.0),
            Usage,
            "--gpu-memory must be positive"
        );
        with_threads(self.threads, job)
    }

    pub(super) fn gpu_options(&self) -> GpuOptions {
        GpuOptions {
            memory_bytes: self.gpu_memory.map(|megabytes| (megabytes * 1e6) as u64),
            ..GpuOptions::default()
        }
    }

    /// Opens the backend for a job that one CPU thread would do in about `thread_seconds`.
    pub(super) fn open(
        &self,
        thread_seconds: f64,
        usual: Precision,
        feedback: &dyn Feedback,
    ) -> Result<Engine> {
        if self.backend == BackendChoice::Gpu || self.device.is_some() {
            return Ok(Engine::Gpu(Gpu::open(&adapter(self.device)?, self.gpu_options())?));
        }
        let precision = self.precision.unwrap_or(usual);
        let repays = thread_seconds / rayon::current_num_threads() as f64 > GPU_OPENING_SECONDS;
        if self.backend == BackendChoice::Auto
            && precision == Precision::F32
            && repays
            && let Some(adapter) = Adapter::all().into_iter().find(Adapter::is_hardware)
        {
            match Gpu::open(&adapter, self.gpu_options()) {
                Ok(gpu) => return Ok(Engine::Gpu(gpu)),
                Err(error) => feedback.remark(&format!("{error}; using the CPU")),
            }
        }
        Ok(match precision {
            Precision::F32 => Engine::Single(Cpu::new()),
            Precision::F64 => Engine::Double(Cpu::new()),
        })
    }
}

/// Runs `job` inside a pool, so that its thread works in each parallel step instead of sleeping.
pub(crate) fn with_threads<R: Send>(
    threads: Option<usize>,
    job: impl FnOnce() -> Result<R> + Send,
) -> Result<R> {
    thread_pool(threads)?.install(job)
}

pub(super) fn thread_pool(threads: Option<usize>) -> Result<rayon::ThreadPool> {
    ensure!(
        threads.is_none_or(|threads| (1..=1024).contains(&threads)),
        Usage,
        "--threads must be from 1 to 1024"
    );
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build();
    pool.map_err(|cause| Error::Memory(format!("cannot start threads ({cause}): lower --threads")))
}

/// The adapter with this number, or else the best.
pub(super) fn adapter(number: Option<usize>) -> Result<Adapter> {
    ensure!(
        !Adapter::are_lost_to_fork(),
        Device,
        "a GPU cannot be used after a fork from a process that has used one: start the workers with \"spawn\", or use --backend cpu"
    );
    let mut adapters = Adapter::all();
    ensure!(
        !adapters.is_empty(),
        Device,
        "no GPU was found: install a Vulkan, Metal or DirectX 12 driver, or use --backend cpu"
    );
    let number = number.unwrap_or(0);
    ensure!(
        number < adapters.len(),
        Usage,
        "--device {number}: `recon devices` lists only 0 to {}",
        adapters.len() - 1
    );
    Ok(adapters.swap_remove(number))
}

/// What `recon devices` found.
#[derive(Debug, serde::Serialize)]
pub struct Devices {
    /// The vector instructions.
    pub cpu: &'static str,
    /// The most promising first.
    pub adapters: Vec<Adapter>,
}

impl Devices {
    /// Asks the drivers.
    pub fn find() -> Self {
        Self { cpu: Cpu::<f32>::new().instruction_set(), adapters: Adapter::all() }
    }
}
