//! Records the product with a matrix whose entries are computed as they are used.

use std::ops::Range;

use super::multiply::{Lanes, TEAM};
use super::recorder::{Dispatch, WORK_PER_SUBMISSION};
use super::shards::ENTRIES_PER_THREAD;
use super::{FULL_CARD, GRID, Gpu, GpuArray};
use crate::backend::{Direction, Fan, Shadows, Table};
use crate::error::{Result, ensure};
use crate::geometry::{Footprint, Trapezoid};

const SHADOW: &str = include_str!("../../../shaders/shared/shadow.wgsl");
const CAST: &str = include_str!("../../../shaders/cast.wgsl");
const COLLECT: &str = include_str!("../../../shaders/collect.wgsl");

/// What working out a weight costs, in multiply-adds.
const WEIGHT_WORK: f64 = 8.0;

pub(super) struct Cast {
    direction: Direction,
    shape: [usize; 2],
    footprint: Footprint,
    /// About how many there are in each row.
    entries: f64,
    /// At least the turns of the loops over any one row.
    turns: f64,
    fans: GpuArray,
    /// The `atlas` of `cast.wgsl`, or the `quads` of `collect.wgsl`.
    pixels: GpuArray,
}

impl Cast {
    pub fn new(gpu: &Gpu, shadows: &Shadows, direction: Direction) -> Result<Self> {
        let bound = |pick: fn(i32, i32) -> i32| {
            [0, 1].map(|axis| shadows.quads.iter().map(|quad| quad[axis]).reduce(pick).unwrap_or(0))
        };
        let [low, high] = [bound(i32::min), bound(i32::max)];
        let farthest = shadows.farthest();
        let fans: Vec<_> = shadows.fans.iter().map(|fan| fan_words(fan, farthest)).collect();
        let (view, shape) = (shadows.fans[0].view, shadows.shape(direction));
        let pixel_views = 4.0 * shadows.quads.len() as f64 * fans.len() as f64;
        Ok(Self {
            direction,
            shape,
            footprint: view.footprint,
            entries: pixel_views * (1.0 + 1.5 * view.shape.long) / shape[0] as f64,
            turns: match direction {
                Direction::Forward => farthest * (5.0 + 1.5 / view.shape.long),
                Direction::Back => fans.len() as f64 * (3.0 + 2.0 * view.shape.long),
            },
            fans: gpu.store(&fans)?,
            pixels: match direction {
                Direction::Forward => gpu.store(&atlas(&shadows.quads, low, high))?,
                Direction::Back => gpu.store(&shadows.quads)?,
            },
        })
    }

    /// Cuts the rows into dispatches that are each short enough for a desktop's watchdog.
    pub fn record(
        &self,
        gpu: &Gpu,
        lanes: Lanes,
        [input, output]: [&wgpu::Buffer; 2],
        groups: Range<usize>,
    ) -> Result<()> {
        let ([rows, columns], options) = (self.shape, &gpu.0.options);
        let (name, source) = match self.direction {
            Direction::Forward => ("cast", CAST),
            Direction::Back => ("collect", COLLECT),
        };
        let least = ((self.turns / (3 * ENTRIES_PER_THREAD) as f64) as usize + 1)
            .next_power_of_two()
            * lanes.vectors();
        ensure!(
            least <= options.workgroup,
            Device,
            "the matrix's rows are too long for a GPU: use --backend cpu"
        );
        // Neighbouring pixels read neighbouring bins, so each has one thread if they fill the card.
        let is_full = rows * lanes.vectors() * groups.len() >= FULL_CARD;
        let team = if is_full && self.direction == Direction::Back {
            least
        } else {
            least.max(options.team)
        };
        let overrides = [
            ("VECTORS", lanes.vectors()),
            ("TEAM", team),
            ("LINES", usize::from(self.footprint == Footprint::Line)),
        ];
        let row_work = self.entries
            * (lanes.0 as f64 + WEIGHT_WORK * lanes.vectors() as f64)
            * groups.len() as f64;
        let at_once = (WORK_PER_SUBMISSION / row_work).clamp(1.0, rows as f64) as usize;
        (0..rows).step_by(at_once).try_for_each(|first| {
            let own_rows = at_once.min(rows - first);
            gpu.record(&Dispatch {
                shader: gpu.shader(name, lanes.definition(), &overrides),
                sources: &[GRID, TEAM, SHADOW, source],
                uniforms: &[own_rows, first, 0, rows, columns, groups.start].map(Into::into),
                inputs: &[&self.fans.buffer, &self.pixels.buffer, input],
                outputs: &[output],
                partials: None,
                workgroups: (own_rows * team).div_ceil(options.workgroup),
                slice_groups: groups.len(),
                work: row_work * own_rows as f64,
            })
        })
    }
}

/// The `Fan` of `shadow.wgsl`.
fn fan_words(fan: &Fan, farthest: f64) -> [u32; 12] {
    let [[a, b, c], [d, e, f]] = fan.foot_terms([0, 0], farthest);
    let Trapezoid { short, long, height, curvature, touching } = fan.view.shape_in();
    let mut words =
        [a, b, c, 0.0, d, e, f, touching, short, long, height, curvature].map(f32::to_bits);
    words[3] = fan.first_ray as u32;
    words
}

/// The `Atlas` of `cast.wgsl`, for quads from `low` to `high`.
fn atlas(quads: &[[i32; 2]], low: [i32; 2], high: [i32; 2]) -> Vec<u32> {
    let place = |quad: [i32; 2]| [0, 1].map(|axis| (quad[axis] - low[axis]) as usize / 4);
    let [across, up] = place(high).map(|last| last + 1);
    let mut words = vec![low[0] as u32, low[1] as u32, 2 * across as u32, 2 * up as u32];
    let header = words.len();
    // WGSL rounds the struct's size up to its alignment.
    words.resize((header + across * up).next_multiple_of(2), Table::NOTHING);
    for (number, [x, y]) in (0..).zip(quads.iter().copied().map(place)) {
        words[header + y * across + x] = number;
    }
    words
}
