//! An open device: its buffers, and its failures as errors instead of panics.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use super::{Adapter, GpuOptions, lock};
use crate::error::{Error, Result, ensure};
use crate::memory::readable;

const MEMORY_ADVICE: &str =
    "close other programs that use the GPU, lower --gpu-memory, or use --backend cpu";

pub(super) struct Device {
    pub handle: wgpu::Device,
    pub queue: wgpu::Queue,
    /// The largest buffer that may be bound.
    pub binding_bytes: u64,
    memory_bytes: u64,
    allocated: AtomicU64,
    /// wgpu reports failures through callbacks. The first waits here for the next `check`.
    failure: Arc<Mutex<Option<Error>>>,
    lost: Arc<Mutex<Option<String>>>,
}

impl Device {
    pub fn open(adapter: &Adapter, options: &GpuOptions) -> Result<Self> {
        let descriptor = wgpu::DeviceDescriptor {
            required_limits: adapter.handle.limits(),
            ..Default::default()
        };
        let (handle, queue) = pollster::block_on(adapter.handle.request_device(&descriptor))
            .map_err(|cause| Error::Device(format!("{adapter} failed to open ({cause})")))?;

        let failure: Arc<Mutex<Option<Error>>> = Arc::default();
        let first_failure = failure.clone();
        handle.on_uncaptured_error(Arc::new(move |cause: wgpu::Error| {
            lock(&first_failure).get_or_insert(match cause {
                wgpu::Error::OutOfMemory { .. } => {
                    Error::DeviceMemory(format!("the GPU is out of memory: {MEMORY_ADVICE}"))
                }
                other => Error::Device(format!(
                    "the GPU failed ({}): update its driver, or use --backend cpu",
                    Error::input(other)
                )),
            });
        }));
        let lost: Arc<Mutex<Option<String>>> = Arc::default();
        let loss = lost.clone();
        handle
            .set_device_lost_callback(move |reason, _| *lock(&loss) = Some(format!("{reason:?}")));

        Ok(Self {
            handle,
            queue,
            binding_bytes: adapter.binding_bytes,
            memory_bytes: options.memory_bytes.unwrap_or(u64::MAX),
            allocated: AtomicU64::new(0),
            failure,
            lost,
        })
    }

    /// Reports what has gone wrong since the last call.
    pub fn check(&self) -> Result<()> {
        if let Some(reason) = &*lock(&self.lost) {
            return Err(lost_device(reason));
        }
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    /// A zeroed storage buffer, counted against the memory limit until it is [`Self::release`]d.
    pub fn allocate(&self, bytes: u64) -> Result<wgpu::Buffer> {
        ensure!(
            bytes <= self.binding_bytes,
            DeviceMemory,
            "an array of {} exceeds this GPU's limit of {}: use --backend cpu",
            readable(bytes as f64),
            readable(self.binding_bytes as f64)
        );
        // A binding must hold at least one element of the shader's array, which may be a vec4.
        let bytes = bytes.max(16);
        ensure!(
            self.allocated.load(Ordering::Relaxed) + bytes <= self.memory_bytes,
            DeviceMemory,
            "the job does not fit in {} of GPU memory: raise --gpu-memory, or use --backend cpu",
            readable(self.memory_bytes as f64)
        );
        let usage = wgpu::BufferUsages::STORAGE
            | wgpu::BufferUsages::COPY_SRC
            | wgpu::BufferUsages::COPY_DST;
        let buffer = self.buffer(bytes, usage)?;
        self.allocated.fetch_add(bytes, Ordering::Relaxed);
        Ok(buffer)
    }

    pub fn release(&self, buffer: &wgpu::Buffer) {
        self.allocated.fetch_sub(buffer.size(), Ordering::Relaxed);
    }

    pub fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        let buffer = self.handle.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        });
        self.check().map(|()| buffer)
    }

    pub fn write(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        self.queue.write_buffer(buffer, 0, bytes);
        // wgpu keeps a staging copy until the write is done, which would double a large upload.
        if bytes.len() > 16 << 20 {
            self.queue.submit([]);
            self.wait()?;
        }
        self.check()
    }

    pub fn wait(&self) -> Result<()> {
        let polled = self.handle.poll(wgpu::PollType::wait_indefinitely());
        self.check()?;
        polled.map(drop).map_err(lost_device)
    }

    pub fn read(&self, buffer: &wgpu::Buffer, len: usize) -> Result<Vec<f32>> {
        let staging = self
            .buffer(buffer.size(), wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST)?;
        let mut encoder = self.handle.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(buffer, 0, &staging, 0, buffer.size());
        self.queue.submit([encoder.finish()]);
        let (sender, mapped) = mpsc::channel();
        staging.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        self.wait()?;
        mapped.recv().map_err(lost_device)?.map_err(lost_device)?;
        let bytes = staging.get_mapped_range(..).map_err(lost_device)?;
        Ok(bytemuck::pod_collect_to_vec(&bytes[..len * size_of::<f32>()]))
    }
}

fn lost_device(reason: impl std::fmt::Display) -> Error {
    Error::Device(format!(
        "the GPU was lost ({reason}), as happens when its driver resets: run again, or use --backend cpu"
    ))
}
