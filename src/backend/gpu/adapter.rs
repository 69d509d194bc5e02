//! Finding the adapters that wgpu can drive.

use std::fmt;

use super::startup::{drivers_are_forked, without_desktop_complaint};

/// What sort of device an adapter is, the most promising first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AdapterKind {
    /// A card with its own memory.
    Discrete,
    /// Part of the processor's package.
    Integrated,
    /// A virtual machine's share of a GPU.
    Virtual,
    /// The driver does not say.
    Unknown,
    /// The CPU imitating a GPU. It proves results and says nothing of speed.
    Software,
}

/// A device that a [`Gpu`](super::Gpu) can be opened on.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Adapter {
    /// As the driver gives it.
    pub name: String,
    /// What sort of device it is.
    pub kind: AdapterKind,
    /// Vulkan, Metal or Dx12.
    pub interface: String,
    /// The driver and its version.
    pub driver: String,
    /// The largest array that a shader can be given.
    pub binding_bytes: u64,
    #[serde(skip)]
    pub(super) handle: wgpu::Adapter,
}

impl Adapter {
    /// Every adapter that runs compute shaders, the most promising first. There are none in a process
    /// that was forked after its parent had looked.
    pub fn all() -> Vec<Self> {
        if drivers_are_forked() {
            return Vec::new();
        }
        let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        let backends = descriptor.backends;
        let handles = without_desktop_complaint(|| {
            pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends))
        });
        let computes = |handle: &wgpu::Adapter| {
            handle
                .get_downlevel_capabilities()
                .flags
                .contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        };
        let mut adapters: Vec<_> =
            handles.into_iter().filter(computes).map(Self::describe).collect();
        adapters.sort_by_key(|adapter| adapter.kind);
        adapters
    }

    /// Whether a fork has put the GPUs out of this process's reach.
    pub(crate) fn are_lost_to_fork() -> bool {
        drivers_are_forked()
    }

    /// Whether this is known to be a real GPU.
    pub fn is_hardware(&self) -> bool {
        self.kind < AdapterKind::Unknown
    }

    fn describe(handle: wgpu::Adapter) -> Self {
        let (info, limits) = (handle.get_info(), handle.limits());
        Self {
            name: info.name,
            kind: match info.device_type {
                wgpu::DeviceType::DiscreteGpu => AdapterKind::Discrete,
                wgpu::DeviceType::IntegratedGpu => AdapterKind::Integrated,
                wgpu::DeviceType::VirtualGpu => AdapterKind::Virtual,
                wgpu::DeviceType::Other => AdapterKind::Unknown,
                wgpu::DeviceType::Cpu => AdapterKind::Software,
            },
            interface: format!("{:?}", info.backend),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            // Shaders index with 32 bits, and some drivers count bytes in as few.
            binding_bytes: limits
                .max_storage_buffer_binding_size
                .min(limits.max_buffer_size)
                .min(1 << 31),
            handle,
        }
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            AdapterKind::Discrete => "discrete GPU",
            AdapterKind::Integrated => "integrated GPU",
            AdapterKind::Virtual => "virtual GPU",
            AdapterKind::Unknown => "unknown kind",
            AdapterKind::Software => "software adapter",
        };
        write!(out, "{} ({kind}, {})", self.name, self.interface)
    }
}
