//! Records a sparse product: fold the input, multiply shard by shard, unfold the output.

use std::ops::Range;
use std::sync::Arc;

use super::cast::Cast;
use super::recorder::{Dispatch, MAX_WORKGROUPS, WORK_PER_SUBMISSION};
use super::shards::{self, Shard};
use super::{GRID, Gpu, GpuArray};
use crate::Result;
use crate::backend::{Direction, Folding, Gather, RowBlocks, Shadows};

pub(super) const TEAM: &str = include_str!("../../../shaders/shared/team.wgsl");
const MULTIPLY: &str = include_str!("../../../shaders/multiply.wgsl");
const GATHER: &str = include_str!("../../../shaders/gather.wgsl");

/// Folded values in flight at once. More would only spill from the card's cache.
const SCRATCH_LEN: usize = 16 << 20;

/// A matrix packed for [`Gpu`].
pub struct GpuSparse {
    rows: usize,
    columns: usize,
    lanes: Lanes,
    entries: Entries,
    folding: Option<[GpuGather; 2]>,
}

enum Entries {
    Stored(Vec<Shard>),
    Computed(Box<Cast>),
}

/// Neighbouring floats, as whole WGSL vectors.
#[derive(Clone, Copy)]
pub(super) struct Lanes(pub usize);

impl Lanes {
    pub fn vectors(self) -> usize {
        self.0.div_ceil(4)
    }

    pub fn definition(self) -> String {
        match self.0 {
            1 => "alias Lane = f32;".into(),
            2 => "alias Lane = vec2f;".into(),
            _ => "alias Lane = vec4f;".into(),
        }
    }
}

impl GpuSparse {
    pub(super) fn stored(
        gpu: &Gpu,
        matrix: &dyn RowBlocks,
        folding: Option<Folding>,
        width: usize,
    ) -> Result<Self> {
        let lanes = Lanes(Folding::lanes(folding.as_ref(), width));
        let shards = shards::pack(gpu, matrix, lanes.vectors())?;
        let shape = [shards.last().map_or(0, |shard| shard.rows.end), matrix.columns()];
        Self::new(gpu, Entries::Stored(shards), shape, folding, width)
    }

    pub(super) fn computed(
        gpu: &Gpu,
        shadows: &Shadows,
        direction: Direction,
        folding: Folding,
        width: usize,
    ) -> Result<Self> {
        let entries = Entries::Computed(Box::new(Cast::new(gpu, shadows, direction)?));
        Self::new(gpu, entries, shadows.shape(direction), Some(folding), width)
    }

    fn new(
        gpu: &Gpu,
        entries: Entries,
        [rows, columns]: [usize; 2],
        folding: Option<Folding>,
        width: usize,
    ) -> Result<Self> {
        let lanes = Lanes(Folding::lanes(folding.as_ref(), width));
        let folding = match folding {
            Some(Folding { before, after, .. }) => {
                Some([GpuGather::new(gpu, &before, width)?, GpuGather::new(gpu, &after, width)?])
            }
            None => None,
        };
        Ok(Self { rows, columns, lanes, entries, folding })
    }

    pub(super) fn multiply(&self, gpu: &Gpu, input: &GpuArray, output: &GpuArray) -> Result<()> {
        let Some([before, after]) = &self.folding else {
            let groups = input.len / (self.columns * self.lanes.0);
            return batches(0..groups, MAX_WORKGROUPS).try_for_each(|batch| {
                self.record_product(gpu, &input.buffer, &output.buffer, batch)
            });
        };
        let groups = input.len / (before.inputs * before.width.0);
        let lens = [self.columns, self.rows].map(|len| len * self.lanes.0);
        let room = SCRATCH_LEN.min(gpu.0.device.binding_bytes as usize / size_of::<f32>());
        let at_once = (room / lens[0].max(lens[1]).max(1)).clamp(1, groups.min(MAX_WORKGROUPS));
        gpu.with_scratch(lens.map(|len| len * at_once), |[folded, product]| {
            batches(0..groups, at_once).try_for_each(|batch| {
                before.record(gpu, (&input.buffer, batch.start), (folded, 0), batch.len())?;
                self.record_product(gpu, folded, product, 0..batch.len())?;
                after.record(gpu, (product, 0), (&output.buffer, batch.start), batch.len())
            })
        })
    }

    fn record_product(
        &self,
        gpu: &Gpu,
        input: &wgpu::Buffer,
        output: &wgpu::Buffer,
        groups: Range<usize>,
    ) -> Result<()> {
        let shards = match &self.entries {
            Entries::Stored(shards) => shards,
            Entries::Computed(cast) => {
                return cast.record(gpu, self.lanes, [input, output], groups);
            }
        };
        // Each dispatch must be short enough for a desktop's watchdog.
        let work = |shard: &Shard| (shard.entries.len / 2 * self.lanes.0) as f64;
        let mut dispatches = shards.iter().flat_map(|shard| {
            let size = (WORK_PER_SUBMISSION / work(shard)).clamp(1.0, MAX_WORKGROUPS as f64);
            batches(groups.clone(), size as usize).map(move |groups| (shard, groups))
        });
        dispatches.try_for_each(|(shard, groups)| {
            let overrides = [("VECTORS", self.lanes.vectors()), ("TEAM", shard.team)];
            let uniforms = [
                shard.rows.len(),
                shard.rows.start,
                shard.resumes.into(),
                self.rows,
                self.columns,
                groups.start,
            ];
            gpu.record(&Dispatch {
                shader: gpu.shader("multiply", self.lanes.definition(), &overrides),
                sources: &[GRID, TEAM, MULTIPLY],
                uniforms: &uniforms.map(Into::into),
                inputs: &[&shard.row_starts.buffer, &shard.entries.buffer, input],
                outputs: &[output],
                partials: None,
                workgroups: (shard.rows.len() * shard.team).div_ceil(gpu.0.options.workgroup),
                slice_groups: groups.len(),
                work: work(shard) * groups.len() as f64,
            })
        })
    }
}

fn batches(groups: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    groups.clone().step_by(size).map(move |first| first..groups.end.min(first + size))
}

/// A [`Gather`] on the device.
struct GpuGather {
    sources: GpuArray,
    inputs: usize,
    terms: usize,
    width: Lanes,
}

impl GpuGather {
    fn new(gpu: &Gpu, gather: &Gather, width: usize) -> Result<Self> {
        let table = match gather {
            Gather::Table(table) => table,
            Gather::Runs(runs) => &Arc::new(runs.to_table()),
        };
        Ok(Self {
            sources: gpu.store(&table.sources)?,
            inputs: table.inputs,
            terms: table.terms,
            width: Lanes(width),
        })
    }

    /// Each buffer comes with the first of its groups of slices to use.
    fn record(
        &self,
        gpu: &Gpu,
        input: (&wgpu::Buffer, usize),
        output: (&wgpu::Buffer, usize),
        groups: usize,
    ) -> Result<()> {
        let (outputs, vectors) = (self.sources.len / self.terms, self.width.vectors());
        gpu.record(&Dispatch {
            shader: gpu.shader(
                "gather",
                self.width.definition(),
                &[("VECTORS", vectors), ("TERMS", self.terms)],
            ),
            sources: &[GRID, GATHER],
            uniforms: &[outputs, self.inputs, input.1, output.1].map(Into::into),
            inputs: &[&self.sources.buffer, input.0],
            outputs: &[output.0],
            partials: None,
            workgroups: (outputs * vectors).div_ceil(gpu.0.options.workgroup),
            slice_groups: groups,
            work: (self.sources.len * self.width.0 * groups) as f64,
        })
    }
}
