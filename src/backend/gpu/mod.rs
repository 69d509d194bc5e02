//! The GPU backend: WGSL compute shaders through wgpu, in `f32`.

mod adapter;
mod cast;
mod device;
mod multiply;
mod recorder;
mod shards;
mod startup;

use std::sync::{Arc, Mutex};

pub use adapter::{Adapter, AdapterKind};

use super::{Backend, Direction, Folding, Kernel, RowBlocks, Shadows, Word, lock};
use crate::error::{Result, ensure};
use device::Device;
use multiply::GpuSparse;
use recorder::{Dispatch, Recorder, Shader};

const GRID: &str = include_str!("../../../shaders/shared/grid.wgsl");
const MATHS: &str = include_str!("../../../shaders/shared/maths.wgsl");
const EACH: &str = include_str!("../../../shaders/shared/each.wgsl");
const TOTALS: &str = include_str!("../../../shaders/shared/totals.wgsl");
const FINISH: &str = include_str!("../../../shaders/shared/finish.wgsl");

/// Threads that keep a large card busy.
const FULL_CARD: usize = 1 << 18;

/// How a [`Gpu`] uses its adapter.
#[derive(Clone, Debug)]
pub struct GpuOptions {
    /// The most memory to take. wgpu cannot ask how much a card has.
    pub memory_bytes: Option<u64>,
    /// The largest piece of a matrix. The adapter's binding limit applies too.
    pub shard_bytes: u64,
    /// Threads in a workgroup: a power of two from 32 to 256.
    pub workgroup: usize,
    /// Threads that share a long matrix row: a power of two from 8 to `workgroup`.
    pub team: usize,
}

impl Default for GpuOptions {
    fn default() -> Self {
        Self { memory_bytes: None, shard_bytes: 256 << 20, workgroup: 256, team: 32 }
    }
}

/// An open GPU. Work is queued, and done by the next `read` or `wait`.
#[derive(Clone)]
pub struct Gpu(Arc<Shared>);

struct Shared {
    adapter: Adapter,
    options: GpuOptions,
    device: Device,
    recorder: Mutex<Recorder>,
    /// Working space that all products and reductions share: dispatches run in order.
    scratch: Mutex<[Option<wgpu::Buffer>; 2]>,
}

/// An array in a GPU's memory.
pub struct GpuArray {
    buffer: wgpu::Buffer,
    /// In 32-bit words.
    len: usize,
    gpu: Gpu,
}

impl Drop for GpuArray {
    fn drop(&mut self) {
        self.gpu.release(&self.buffer);
    }
}

impl Gpu {
    /// Opens one of [`Adapter::all`].
    pub fn open(adapter: &Adapter, options: GpuOptions) -> Result<Self> {
        let GpuOptions { workgroup, team, shard_bytes, .. } = options;
        ensure!(
            workgroup.is_power_of_two()
                && team.is_power_of_two()
                && (32..=256).contains(&workgroup)
                && (8..=workgroup).contains(&team)
                && shard_bytes >= 64,
            Usage,
            "invalid GPU options: {options:?}"
        );
        let device = Device::open(adapter, &options)?;
        let recorder = Mutex::new(Recorder::new(&device)?);
        Ok(Self(Arc::new(Shared {
            adapter: adapter.clone(),
            options,
            device,
            recorder,
            scratch: Mutex::default(),
        })))
    }

    /// The adapter that this was opened on.
    pub fn adapter(&self) -> &Adapter {
        &self.0.adapter
    }

    fn store<W: bytemuck::Pod>(&self, values: &[W]) -> Result<GpuArray> {
        let array = self.zeros(size_of_val(values) / size_of::<f32>())?;
        self.0.device.write(&array.buffer, bytemuck::cast_slice(values))?;
        Ok(array)
    }

    fn release(&self, buffer: &wgpu::Buffer) {
        lock(&self.0.recorder).forget(buffer);
        self.0.device.release(buffer);
    }

    /// Calls `record` with two scratch buffers of at least these lengths, which no other thread
    /// records work on meanwhile.
    fn with_scratch(
        &self,
        lens: [usize; 2],
        record: impl FnOnce([&wgpu::Buffer; 2]) -> Result<()>,
    ) -> Result<()> {
        let mut scratch = lock(&self.0.scratch);
        for (slot, len) in scratch.iter_mut().zip(lens) {
            let bytes = (len * size_of::<f32>()) as u64;
            if let Some(small) = slot.take_if(|buffer| buffer.size() < bytes) {
                self.release(&small);
            }
            if slot.is_none() {
                *slot = Some(self.0.device.allocate(bytes)?);
            }
        }
        record(scratch.each_ref().map(|slot| slot.as_ref().expect("just allocated")))
    }

    fn record(&self, dispatch: &Dispatch) -> Result<()> {
        lock(&self.0.recorder).record(&self.0.device, dispatch)
    }

    fn shader(
        &self,
        name: &'static str,
        definitions: String,
        overrides: &[(&'static str, usize)],
    ) -> Shader {
        Shader {
            name,
            definitions,
            overrides: [overrides, &[("WORKGROUP", self.0.options.workgroup)]].concat(),
        }
    }

    /// Records a kernel. With `partials` it runs on that many workgroups, and reduces into them.
    fn record_kernel<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&GpuArray; IN],
        outputs: [&mut GpuArray; OUT],
        partials: Option<(&wgpu::Buffer, usize)>,
    ) -> Result<()> {
        let items = kernel.threads(items);
        let (entry_point, definitions, workgroups) = match partials {
            Some((_, workgroups)) => (TOTALS, totals_definitions(kernel), workgroups),
            None => (EACH, String::new(), items.div_ceil(self.0.options.workgroup)),
        };
        self.record(&Dispatch {
            shader: self.shader(K::NAME, definitions, &[]),
            sources: &[GRID, MATHS, entry_point, K::WGSL],
            uniforms: &[vec![Word::from(items)], kernel.uniforms()].concat(),
            inputs: &inputs.map(|array| &array.buffer),
            outputs: &outputs.each_ref().map(|array| &array.buffer),
            partials: partials.map(|(buffer, _)| buffer),
            workgroups,
            slice_groups: 1,
            // A CPU task is some 100,000 operations, whatever the kernel.
            work: 1e5 * items as f64 / kernel.grain() as f64,
        })
    }
}

fn totals_definitions<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(kernel: &K) -> String {
    let totals = kernel.totals();
    format!("const SUMS = {}u; const TOTALS = {}u;", totals.sums, totals.count())
}

impl Backend for Gpu {
    type Real = f32;
    type Array = GpuArray;
    type Sparse = GpuSparse;
    const QUEUES: bool = true;

    fn memory_limit(&self) -> f64 {
        self.0.options.memory_bytes.map_or(f64::INFINITY, |bytes| bytes as f64)
    }

    fn zeros(&self, len: usize) -> Result<GpuArray> {
        let buffer = self.0.device.allocate((len * size_of::<f32>()) as u64)?;
        Ok(GpuArray { buffer, len, gpu: self.clone() })
    }

    fn upload(&self, values: Vec<f32>) -> Result<GpuArray> {
        self.store(&values)
    }

    fn read(&self, array: &GpuArray) -> Result<Vec<f32>> {
        lock(&self.0.recorder).submit(&self.0.device)?;
        self.0.device.read(&array.buffer, array.len)
    }

    fn pack(
        &self,
        matrix: &dyn RowBlocks,
        folding: Option<Folding>,
        width: usize,
    ) -> Result<GpuSparse> {
        GpuSparse::stored(self, matrix, folding, width)
    }

    fn cast(
        &self,
        shadows: &Shadows,
        direction: Direction,
        folding: Folding,
        width: usize,
    ) -> Result<GpuSparse> {
        GpuSparse::computed(self, shadows, direction, folding, width)
    }

    fn multiply(&self, matrix: &GpuSparse, input: &GpuArray, output: &mut GpuArray) -> Result<()> {
        matrix.multiply(self, input, output)
    }

    fn launch<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&GpuArray; IN],
        outputs: [&mut GpuArray; OUT],
    ) -> Result<()> {
        self.record_kernel(kernel, items, inputs, outputs, None)
    }

    fn reduce<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&GpuArray; IN],
        outputs: [&mut GpuArray; OUT],
        (into, first): (&mut GpuArray, usize),
    ) -> Result<()> {
        let workgroups = items.clamp(1, FULL_CARD).div_ceil(self.0.options.workgroup);
        let parts = workgroups * kernel.totals().count();
        self.with_scratch([parts, 0], |[partials, _]| {
            self.record_kernel(kernel, items, inputs, outputs, Some((partials, workgroups)))?;
            self.record(&Dispatch {
                shader: self.shader("finish", totals_definitions(kernel), &[]),
                sources: &[GRID, TOTALS, FINISH],
                uniforms: &[workgroups.into(), first.into()],
                inputs: &[partials],
                outputs: &[],
                partials: Some(&into.buffer),
                workgroups: 1,
                slice_groups: 1,
                work: parts as f64,
            })
        })
    }

    fn wait(&self) -> Result<()> {
        lock(&self.0.recorder).submit(&self.0.device)?;
        self.0.device.wait()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_device_is_an_error_with_advice() {
        let Some(adapter) = Adapter::all().into_iter().next() else {
            assert!(std::env::var_os("RECON_REQUIRE_GPU").is_none(), "no GPU adapter");
            // Written directly, because the test harness hides `eprintln!`.
            return std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED: no GPU adapter\n")
                .unwrap();
        };
        let gpu = Gpu::open(&adapter, GpuOptions::default()).unwrap();
        let array = gpu.upload(vec![1.0; 5]).unwrap();
        gpu.0.device.handle.destroy();
        let message = gpu.wait().and_then(|()| gpu.read(&array)).unwrap_err().to_string();
        assert!(message.contains("was lost") && message.contains("--backend cpu"), "{message}");
    }
}
