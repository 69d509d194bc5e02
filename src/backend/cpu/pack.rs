//! The CPU's packing of a sparse matrix.
//!
//! A block of rows is cut into tiles by the columns that it uses. While a tile is multiplied, its
//! columns sit in a small *stage* in the first-level cache, which 16-bit offsets can address. Within
//! a tile, rows of like length are interleaved in bundles, so that their additions overlap.

use std::ops::Range;

use rayon::prelude::*;

use crate::backend::{Entry, Real, RowBlocks};

/// Rows that are summed side by side.
pub(super) const BUNDLE: usize = 4;

/// The size of the stage.
const STAGE_BYTES: usize = 24 << 10;

pub(super) struct Packed<T> {
    pub rows: usize,

    pub lanes: usize,
    pub blocks: Vec<Block<T>>,
}

pub(super) struct Block<T> {
    pub rows: usize,
    /// The columns in use, rising. Each tile stages the next `tile_columns` of them.
    pub columns: Vec<u32>,
    pub tile_columns: usize,
    pub tiles: Vec<Tile>,
    pub bundles: Vec<Bundle>,
    pub steps: Vec<Step<T>>,
}

pub(super) struct Tile {
    pub bundles: Range<usize>,
    pub first_step: usize,
}

pub(super) struct Bundle {
    pub rows: [u16; BUNDLE],
    pub steps: u32,
}

/// The next entry of each row of a bundle. A row that has ended is padded with zero weights.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Step<T> {
    pub weights: [T; BUNDLE],
    /// Where each column's lanes start in the stage.
    pub offsets: [u16; BUNDLE],
}

impl<T: Real> Packed<T> {
    pub fn new(matrix: &dyn RowBlocks, lanes: usize) -> Self {
        let ranges = matrix.blocks();
        let rows = ranges.last().map_or(0, |rows| rows.end);
        let columns = matrix.columns();
        // A packer's buffers are large, so each serves several blocks.
        let run = ranges.len().div_ceil(4 * rayon::current_num_threads());
        let blocks = ranges
            .into_par_iter()
            .with_min_len(run)
            .map_init(
                || Packer { entries: Vec::new(), places: vec![0; columns] },
                |packer, rows| {
                    packer.entries.clear();
                    matrix.fill(rows.clone(), &mut packer.entries);
                    packer.pack(rows.len(), lanes)
                },
            )
            .collect();
        Self { rows, lanes, blocks }
    }
}

struct Packer {
    entries: Vec<Entry>,
    /// For each column of the block in hand, its tile (high half) and its offset in the stage
    /// (low half). All zero between blocks.
    places: Vec<u64>,
}

impl Packer {
    fn pack<T: Real>(&mut self, rows: usize, lanes: usize) -> Block<T> {
        assert!(rows <= 1 << 16, "a block's rows are numbered in 16 bits");
        let columns = self.columns_in_use();
        let tile_count = columns.len().div_ceil(STAGE_BYTES / (lanes * size_of::<T>())).max(1);
        let tile_columns = columns.len().div_ceil(tile_count).max(1);
        for (tile, columns) in columns.chunks(tile_columns).enumerate() {
            for (position, &column) in columns.iter().enumerate() {
                self.places[column as usize] = (tile as u64) << 32 | (position * lanes) as u64;
            }
        }
        let segment = |entry: &Entry| {
            (self.places[entry.column as usize] >> 32) as usize * rows + entry.row as usize
        };

        // For each row of each tile: first its length, then where its next entry goes.
        let mut cursors = vec![0usize; tile_count * rows];
        self.entries.iter().for_each(|entry| cursors[segment(entry)] += 1);
        let (tiles, bundles, step_count) = bundle_rows(&mut cursors, rows);

        let mut steps: Vec<Step<T>> = bytemuck::zeroed_vec(step_count);
        for entry in &self.entries {
            let cursor = &mut cursors[segment(entry)];
            let (step, member) = (&mut steps[*cursor / BUNDLE], *cursor % BUNDLE);
            step.weights[member] = T::of(entry.weight);
            step.offsets[member] = self.places[entry.column as usize] as u16;
            *cursor += BUNDLE;
        }
        columns.iter().for_each(|&column| self.places[column as usize] = 0);
        Block { rows, columns, tile_columns, tiles, bundles, steps }
    }

    fn columns_in_use(&mut self) -> Vec<u32> {
        let mut columns = Vec::new();
        for entry in &self.entries {
            if std::mem::replace(&mut self.places[entry.column as usize], 1) == 0 {
                columns.push(entry.column);
            }
        }
        columns.sort_unstable();
        columns.shrink_to_fit();
        columns
    }
}

/// Bundles each tile's rows by length, and replaces each length by the place of the row's first
/// entry. Also returns the number of steps.
fn bundle_rows(lengths: &mut [usize], rows: usize) -> (Vec<Tile>, Vec<Bundle>, usize) {
    let (mut tiles, mut bundles, mut steps) = (Vec::new(), Vec::new(), 0);
    let mut order = Vec::new();
    for lengths in lengths.chunks_mut(rows.max(1)) {
        order.clear();
        order.extend(
            (0..rows)
                .filter(|&row| lengths[row] > 0)
                .map(|row| (lengths[row] as u64) << 16 | row as u64),
        );
        order.sort_unstable();
        let (first_bundle, first_step) = (bundles.len(), steps);
        for members in order.rchunks(BUNDLE) {
            let longest = members[members.len() - 1] >> 16;
            // The spare places of a short bundle add zero to a row that is there.
            let mut rows = [members[0] as u16; BUNDLE];
            for (place, &member) in members.iter().enumerate() {
                rows[place] = member as u16;
                lengths[usize::from(rows[place])] = steps * BUNDLE + place;
            }
            bundles.push(Bundle { rows, steps: longest as u32 });
            steps += longest as usize;
        }
        tiles.push(Tile { bundles: first_bundle..bundles.len(), first_step });
    }
    (tiles, bundles, steps)
}
