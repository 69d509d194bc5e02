//! Records dispatches and submits them many at a time, in one compute pass.
//!
//! Pipelines and bind groups are built once. Each dispatch finds its parameters at its own offset
//! in one uniform buffer, because a write to a buffer lands before the whole submission.

use std::collections::HashMap;

use super::device::Device;
use crate::Result;
use crate::backend::Word;

/// Room for one dispatch's parameters. No adapter needs a coarser alignment.
const SLOT_BYTES: usize = 256;
/// Dispatches in one submission.
const SLOTS: usize = 1024;
/// Multiply-adds in one submission: a small fraction of a desktop's watchdog on the weakest GPU.
pub(super) const WORK_PER_SUBMISSION: f64 = 4e9;
/// Workgroups along one dimension of a dispatch, on every adapter.
pub(super) const MAX_WORKGROUPS: usize = 65_535;
/// Where `totals.wgsl` binds its partial results.
const PARTIALS_BINDING: u32 = 15;

/// Everything that tells one pipeline from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Shader {
    pub name: &'static str,
    /// Declarations that WGSL cannot take as `override` constants: types and array sizes.
    pub definitions: String,
    pub overrides: Vec<(&'static str, usize)>,
}

pub(super) struct Dispatch<'a> {
    pub shader: Shader,
    /// The files that make up the shader.
    pub sources: &'a [&'static str],
    pub uniforms: &'a [Word],
    pub inputs: &'a [&'a wgpu::Buffer],
    pub outputs: &'a [&'a wgpu::Buffer],
    pub partials: Option<&'a wgpu::Buffer>,
    /// Workgroups for one group of slices.
    pub workgroups: usize,
    pub slice_groups: usize,
    /// Roughly how many multiply-adds it does.
    pub work: f64,
}

struct Pipeline {
    handle: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    bind_groups: HashMap<Vec<wgpu::Buffer>, wgpu::BindGroup>,
}

pub(super) struct Recorder {
    pipelines: HashMap<Shader, Pipeline>,
    uniforms: wgpu::Buffer,
    pending_uniforms: Vec<u8>,
    pending: Vec<(wgpu::ComputePipeline, wgpu::BindGroup, [u32; 3])>,
    pending_work: f64,
}

impl Recorder {
    pub fn new(device: &Device) -> Result<Self> {
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        Ok(Self {
            pipelines: HashMap::new(),
            uniforms: device.buffer((SLOTS * SLOT_BYTES) as u64, usage)?,
            pending_uniforms: Vec::new(),
            pending: Vec::new(),
            pending_work: 0.0,
        })
    }

    pub fn record(&mut self, device: &Device, dispatch: &Dispatch) -> Result<()> {
        if dispatch.workgroups == 0 {
            return Ok(());
        }
        if !self.pipelines.contains_key(&dispatch.shader) {
            let pipeline = compile(device, dispatch)?;
            self.pipelines.insert(dispatch.shader.clone(), pipeline);
        }
        let pipeline = self.pipelines.get_mut(&dispatch.shader).expect("just compiled");
        let buffers = dispatch.storage().map(|(_, buffer, _)| buffer.clone()).collect();
        let bind_group = pipeline
            .bind_groups
            .entry(buffers)
            .or_insert_with(|| bind(device, &pipeline.layout, &self.uniforms, dispatch));

        let y = dispatch.workgroups.div_ceil(MAX_WORKGROUPS);
        let shape = [dispatch.workgroups.div_ceil(y), y, dispatch.slice_groups].map(|n| n as u32);
        self.pending.push((pipeline.handle.clone(), bind_group.clone(), shape));
        self.pending_uniforms.extend(bytemuck::cast_slice(dispatch.uniforms));
        self.pending_uniforms.resize(self.pending.len() * SLOT_BYTES, 0);
        self.pending_work += dispatch.work;
        if self.pending.len() == SLOTS || self.pending_work > WORK_PER_SUBMISSION {
            self.submit(device)?;
        }
        Ok(())
    }

    pub fn submit(&mut self, device: &Device) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        device.queue.write_buffer(&self.uniforms, 0, &self.pending_uniforms);
        let mut encoder = device.handle.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for (slot, (pipeline, bind_group, [x, y, z])) in self.pending.drain(..).enumerate() {
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bind_group, &[(slot * SLOT_BYTES) as u32]);
            pass.dispatch_workgroups(x, y, z);
        }
        drop(pass);
        device.queue.submit([encoder.finish()]);
        self.pending_uniforms.clear();
        self.pending_work = 0.0;
        device.check()
    }

    /// Drops the bind groups that would keep a buffer alive.
    pub fn forget(&mut self, buffer: &wgpu::Buffer) {
        for pipeline in self.pipelines.values_mut() {
            pipeline.bind_groups.retain(|buffers, _| !buffers.contains(buffer));
        }
    }
}

impl Dispatch<'_> {
    /// Each storage buffer with its binding, and whether it is only read.
    fn storage(&self) -> impl Iterator<Item = (u32, &wgpu::Buffer, bool)> {
        let arrays = (1..).zip(self.inputs.iter().chain(self.outputs));
        let arrays = arrays
            .map(|(binding, &buffer)| (binding, buffer, binding as usize <= self.inputs.len()));
        arrays.chain(self.partials.map(|buffer| (PARTIALS_BINDING, buffer, false)))
    }
}

fn compile(device: &Device, dispatch: &Dispatch) -> Result<Pipeline> {
    let Shader { name, definitions, overrides } = &dispatch.shader;
    let label = Some(*name);
    let source = wgpu::ShaderSource::Wgsl((dispatch.sources.concat() + definitions).into());
    let module = device.handle.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });

    let entry = |binding, ty| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: binding == 0,
            // With this, wgpu refuses a shader whose `Params` is longer than what the host sends.
            min_binding_size: wgpu::BufferSize::new(size_of_val(dispatch.uniforms) as u64)
                .filter(|_| binding == 0),
        },
        count: None,
    };
    let mut entries = vec![entry(0, wgpu::BufferBindingType::Uniform)];
    entries.extend(dispatch.storage().map(|(binding, _, read_only)| {
        entry(binding, wgpu::BufferBindingType::Storage { read_only })
    }));
    let layout = device
        .handle
        .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let pipeline_layout = device.handle.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&layout)],
        ..Default::default()
    });

    let constants: Vec<_> = overrides.iter().map(|&(name, value)| (name, value as f64)).collect();
    let handle = device.handle.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&pipeline_layout),
        module: &module,
        entry_point: Some("main"),
        // Every shader writes its workgroup memory before reading it.
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &constants,
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    });
    device.check().map(|()| Pipeline { handle, layout, bind_groups: HashMap::new() })
}

fn bind(
    device: &Device,
    layout: &wgpu::BindGroupLayout,
    uniforms: &wgpu::Buffer,
    dispatch: &Dispatch,
) -> wgpu::BindGroup {
    let slot = wgpu::BufferBinding {
        buffer: uniforms,
        offset: 0,
        size: wgpu::BufferSize::new(SLOT_BYTES as u64),
    };
    let mut entries =
        vec![wgpu::BindGroupEntry { binding: 0, resource: wgpu::BindingResource::Buffer(slot) }];
    entries.extend(dispatch.storage().map(|(binding, buffer, _)| wgpu::BindGroupEntry {
        binding,
        resource: buffer.as_entire_binding(),
    }));
    device.handle.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout,
        entries: &entries,
    })
}
