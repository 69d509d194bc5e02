//! The GPU's packing of a sparse matrix: compressed rows, cut into shards that each fit a binding.

use std::ops::Range;

use rayon::prelude::*;

use super::{Gpu, GpuArray};
use crate::Result;
use crate::backend::RowBlocks;

/// Entries that one thread may loop over. lavapipe ends all loops silently after 65,535 turns.
pub(super) const ENTRIES_PER_THREAD: usize = 16_384;

/// Some consecutive rows. The first and last may be only part of a row.
pub(super) struct Shard {
    pub rows: Range<usize>,
    /// Whether the first row began in the previous shard.
    pub resumes: bool,
    /// Threads that share a row.
    pub team: usize,
    pub row_starts: GpuArray,
    pub entries: GpuArray,
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Entry {
    column: u32,
    weight: f32,
}

/// Packs a matrix for `vectors` vectors of lanes in each column.
pub(super) fn pack(gpu: &Gpu, matrix: &dyn RowBlocks, vectors: usize) -> Result<Vec<Shard>> {
    let capacity =
        gpu.0.options.shard_bytes.min(gpu.0.device.binding_bytes) as usize / size_of::<Entry>();
    let mut cutter = Cutter {
        gpu,
        vectors,
        capacity,
        shards: Vec::new(),
        first_row: 0,
        resumes: false,
        row_starts: vec![0],
        entries: Vec::new(),
    };
    for blocks in matrix.blocks().chunks(4 * rayon::current_num_threads()) {
        let sorted: Vec<_> = blocks.par_iter().map(|rows| compress(matrix, rows.clone())).collect();
        for (row_starts, entries) in sorted {
            row_starts
                .array_windows()
                .try_for_each(|&[start, end]| cutter.push_row(&entries[start..end]))?;
        }
    }
    cutter.cut(false)?;
    Ok(cutter.shards)
}

/// One block as compressed rows.
fn compress(matrix: &dyn RowBlocks, rows: Range<usize>) -> (Vec<usize>, Vec<Entry>) {
    let mut row_starts = vec![0; rows.len() + 1];
    let mut unsorted = Vec::new();
    matrix.fill(rows, &mut unsorted);
    unsorted.iter().for_each(|entry| row_starts[entry.row as usize] += 1);
    for row in 1..row_starts.len() {
        row_starts[row] += row_starts[row - 1];
    }
    let mut entries = bytemuck::zeroed_vec(unsorted.len());
    for entry in unsorted.iter().rev() {
        let start = &mut row_starts[entry.row as usize];
        *start -= 1;
        entries[*start] = Entry { column: entry.column, weight: entry.weight as f32 };
    }
    (row_starts, entries)
}

/// Collects rows, and uploads them whenever a shard is full.
struct Cutter<'a> {
    gpu: &'a Gpu,
    vectors: usize,
    /// The most entries, and the most rows, of a shard.
    capacity: usize,
    shards: Vec<Shard>,
    first_row: usize,
    resumes: bool,
    row_starts: Vec<u32>,
    entries: Vec<Entry>,
}

impl Cutter<'_> {
    fn push_row(&mut self, mut row: &[Entry]) -> Result<()> {
        let longest_piece = ENTRIES_PER_THREAD * (self.gpu.0.options.team / self.vectors);
        loop {
            let room = longest_piece.min(self.capacity - self.entries.len());
            let piece;
            (piece, row) = row.split_at(room.min(row.len()));
            self.entries.extend_from_slice(piece);
            self.row_starts.push(self.entries.len() as u32);
            if !row.is_empty() || self.row_starts.len() > self.capacity {
                self.cut(!row.is_empty())?;
            }
            if row.is_empty() {
                return Ok(());
            }
        }
    }

    fn cut(&mut self, inside_row: bool) -> Result<()> {
        let rows = self.first_row..self.first_row + self.row_starts.len() - 1;
        let longest = self
            .row_starts
            .array_windows()
            .map(|[start, end]| (end - start) as usize)
            .max()
            .unwrap_or(0);
        // Short rows get small teams: about four entries for each thread.
        let sharers =
            (self.entries.len() / rows.len().max(1) / 4).max(longest.div_ceil(ENTRIES_PER_THREAD));
        self.first_row = rows.end - usize::from(inside_row);
        self.shards.push(Shard {
            rows,
            resumes: std::mem::replace(&mut self.resumes, inside_row),
            team: (sharers.next_power_of_two() * self.vectors).min(self.gpu.0.options.team),
            row_starts: self.gpu.store(&self.row_starts)?,
            entries: self.gpu.store(&self.entries)?,
        });
        self.row_starts.truncate(1);
        self.entries.clear();
        Ok(())
    }
}
