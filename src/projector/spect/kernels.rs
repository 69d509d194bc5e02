//! The Rust twins of the SPECT projector's shaders.
//!
//! A *sheet* holds a frame for each view of a batch, as `[view][line][lane]`, with margins round the
//! bins and rows so that what is blurred off the detector can come back. Each line is a ray of
//! `planes` *cells*, counted from the detector.
//!
//! A body goes on beyond the bed, and the blur brings its counts in. So what an end slice emits is
//! also put in every lane beyond it.

use std::ops::Range;

use fearless_simd::Simd;

use crate::backend::{Kernel, Real, Word};
use crate::projector::lanes::{CHUNK, Chunk, add_scaled, chunk_at, whole};

/// Marks a column of voxels that does not attenuate. Taking the whole number drops it.
pub(super) const IN_AIR: f64 = 0.5;

/// The sizes of a batch's arrays.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub views: usize,
    pub lines: usize,
    pub lanes: usize,
    /// Lines before the first bin, and lanes before the first row.
    pub line_margin: usize,
    pub margin: usize,
    pub planes: usize,
    pub levels: usize,
    /// The first slice that is reconstructed, and the one after the last.
    pub live: [usize; 2],
    /// The image's slices, padded to whole chunks.
    pub width: usize,
}

impl Shape {
    pub fn sheet(&self) -> usize {
        self.views * self.lines * self.lanes
    }

    /// The lanes of the two end slices, each with the lanes beyond it but for the rim.
    fn ends(&self) -> [(usize, Range<usize>); 2] {
        let [first, end] = self.live.map(|slice| self.margin + slice);
        [(first, 1..first), (end - 1, end..self.lanes - 1)]
    }
}

/// One level: the planes whose blur is the same.
///
/// Its inputs are the sheet before, an index, the entries and the attenuation of each voxel. The index
/// has each view's first plane of every level, and then each cell's first entry. An entry is a voxel
/// and a weight, which is negative if the voxel only attenuates. [`IN_AIR`] may be added to the voxel.
#[derive(Clone, Copy)]
pub(super) struct March {
    pub shape: Shape,
    pub level: usize,
    pub attenuates: bool,
    /// Of the blur that is applied to the sheet before, across bins and across rows.
    pub variances: [f64; 2],
}

/// What reaches the detector from the cell that a march is in.
struct Light<T> {
    shares: Vec<Chunk<T>>,
    is_in_air: bool,
}

macro_rules! march_shader {
    ($name:literal) => {
        concat!(
            include_str!("../../../shaders/shared/march.wgsl"),
            include_str!(concat!("../../../shaders/", $name, ".wgsl"))
        )
    };
}

impl March {
    fn uniforms(&self) -> Vec<Word> {
        let Shape { lines, lanes, margin, planes, width, levels, live, .. } = self.shape;
        let sizes = [
            lines,
            lanes,
            margin,
            planes,
            width,
            live[0],
            live[1],
            self.level,
            levels,
            self.attenuates.into(),
        ];
        sizes.map(Word::from).into_iter().chain(self.variances.map(Word::from)).collect()
    }

    /// Whole lines.
    fn grain(&self) -> usize {
        8 * self.shape.lanes
    }

    /// The taps `[v/2, 1 − v, v/2]` add exactly the variance v. The sheet's rim absorbs.
    #[inline(always)]
    fn blur<T: Real>(&self, before: &[T], line: usize, blurred: &mut [T]) {
        let (lanes, place) = (self.shape.lanes, line % self.shape.lines);
        if place == 0 || place + 1 == self.shape.lines {
            return blurred.fill(T::zero());
        }
        let [[side, centre], [edge, middle]] =
            self.variances.map(|variance| [T::of(0.5 * variance), T::of(1.0 - variance)]);
        let shifted = |line: usize, lane: usize| &before[line * lanes + lane..][..lanes - 2];
        let [a, b, c] = [line - 1, line, line + 1]
            .map(|line| [shifted(line, 0), shifted(line, 1), shifted(line, 2)]);
        (blurred[0], blurred[lanes - 1]) = (T::zero(), T::zero());
        for (lane, value) in blurred[1..][..lanes - 2].iter_mut().enumerate() {
            let across = |tap: usize| centre * b[tap][lane] + side * (a[tap][lane] + c[tap][lane]);
            let sum = middle * across(1) + edge * (across(0) + across(2));
            *value = if sum.abs() < T::of(T::VANISHING) { T::zero() } else { sum };
        }
    }

    /// Each of this level's planes on a line that has entries, with those entries.
    #[inline(always)]
    fn cells<'a, T: Real>(
        &self,
        index: &'a [T],
        entries: &'a [T],
        line: usize,
    ) -> impl DoubleEndedIterator<Item = (usize, &'a [[T; 2]])> {
        let Shape { views, lines, planes, levels, .. } = self.shape;
        let (level, starts) = (
            line / lines * (levels + 1) + self.level,
            &index[views * (levels + 1) + line * planes..],
        );
        let cell = move |plane: usize| {
            (plane, &entries.as_chunks().0[whole(starts[plane])..whole(starts[plane + 1])])
        };
        (whole(index[level])..whole(index[level + 1]))
            .map(cell)
            .filter(|(_, entries)| !entries.is_empty())
    }

    #[inline(always)]
    fn sample<T: Real>(
        &self,
        volume: &[T],
        entries: &[[T; 2]],
        first: usize,
        weigh: impl Fn(T) -> T,
    ) -> Chunk<T> {
        let mut sums = [T::zero(); CHUNK];
        for &[voxel, weight] in entries {
            add_scaled(
                &mut sums,
                weigh(weight),
                chunk_at(volume, whole(voxel) * self.shape.width + first),
            );
        }
        sums
    }

    /// Moves a line's `paths` through a cell, toward the detector if `sign` is −1, and finds the share of
    /// the light from the cell's middle that reaches the detector.
    #[inline(always)]
    fn cross<T: Real>(
        &self,
        attenuation: &[T],
        entries: &[[T; 2]],
        sign: f64,
        paths: &mut [Chunk<T>],
        light: &mut Light<T>,
    ) {
        let is_air = entries.iter().fold(true, |all, [voxel, _]| all & (*voxel > voxel.floor()));
        // Most of a field is air, where the shares stay as they are from one cell to the next.
        if !self.attenuates || std::mem::replace(&mut light.is_in_air, is_air) && is_air {
            return;
        }
        let entries = if is_air { &[] } else { entries };
        for (chunk, (shares, path)) in light.shares.iter_mut().zip(paths).enumerate() {
            let half = self.sample(attenuation, entries, chunk * CHUNK, |weight| {
                T::of(0.5 * sign) * weight.abs()
            });
            let (mut ahead, mut reaching) = (*path, half);
            for lane in 0..CHUNK {
                let middle = ahead[lane] + half[lane];
                (reaching[lane], ahead[lane]) = ((-middle).exponential(), middle + half[lane]);
            }
            (*shares, *path) = (reaching, ahead);
        }
    }

    fn light<T: Real>(&self) -> Light<T> {
        Light { shares: vec![[T::one(); CHUNK]; self.shape.width / CHUNK], is_in_air: false }
    }

    /// The part of a line that faces the image.
    #[inline(always)]
    fn inside<'a, T>(&self, line: &'a mut [T]) -> &'a mut [Chunk<T>] {
        line[self.shape.margin..][..self.shape.width].as_chunks_mut().0
    }
}

/// Toward the detector: blurs what lies beyond a level, and adds the level's attenuated activity.
pub(super) struct Approach(pub March);

impl Kernel<5, 2> for Approach {
    const NAME: &'static str = "approach";
    const WGSL: &'static str = march_shader!("approach");

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    fn grain(&self) -> usize {
        self.0.grain()
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [before, index, entries, attenuation, image]: [&[T]; 5],
        [sheet, paths]: [&mut [T]; 2],
        _: &mut [f64],
    ) {
        let (march, Shape { lanes, width, live, .. }) = (&self.0, self.0.shape);
        let is_live = Vec::from_iter(
            (0..width).map(|slice| T::of((live[0]..live[1]).contains(&slice).into())),
        );
        let mut light = march.light();
        let ends = march.shape.ends();
        for ((whole_line, paths), line) in sheet
            .chunks_exact_mut(lanes)
            .zip(paths.chunks_exact_mut(lanes))
            .zip(items.start / lanes..)
        {
            march.blur(before, line, whole_line);
            // The end lanes start from 0, so that what this level adds to them can be told apart.
            let blurred = ends.each_ref().map(|(lane, _)| std::mem::take(&mut whole_line[*lane]));
            let (sums, paths) = (march.inside(whole_line), march.inside(paths));
            light.is_in_air = false;
            for (_, entries) in march.cells(index, entries, line).rev() {
                march.cross(attenuation, entries, -1.0, paths, &mut light);
                for (chunk, (sums, &shares)) in sums.iter_mut().zip(&light.shares).enumerate() {
                    let activity = march
                        .sample(image, entries, chunk * CHUNK, |weight| weight.at_least(T::zero()));
                    let is_live = chunk_at(&is_live, chunk * CHUNK);
                    for lane in 0..CHUNK {
                        sums[lane] += is_live[lane] * shares[lane] * activity[lane];
                    }
                }
            }
            for (lane, beyond) in &ends {
                let emitted = whole_line[*lane];
                whole_line[beyond.clone()].iter_mut().for_each(|sum| *sum += emitted);
            }
            for ((lane, _), blurred) in ends.iter().zip(blurred) {
                whole_line[*lane] += blurred;
            }
        }
    }
}

/// The transpose of [`Approach`], which leaves the sheet, attenuated, in the level's cells.
pub(super) struct Recede(pub March);

impl Kernel<4, 3> for Recede {
    const NAME: &'static str = "recede";
    const WGSL: &'static str = march_shader!("recede");

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    fn grain(&self) -> usize {
        self.0.grain()
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [before, index, entries, attenuation]: [&[T]; 4],
        [sheet, paths, cells]: [&mut [T]; 3],
        _: &mut [f64],
    ) {
        let (march, Shape { lanes, planes, .. }) = (&self.0, self.0.shape);
        let lines = sheet
            .chunks_exact_mut(lanes)
            .zip(paths.chunks_exact_mut(lanes))
            .zip(cells.chunks_exact_mut(planes * lanes));
        let mut light = march.light();
        let ends = march.shape.ends();
        for (((whole_line, paths), cells), line) in lines.zip(items.start / lanes..) {
            march.blur(before, line, whole_line);
            // The end slices' cells take the lanes beyond them too, but the sheet goes on as it is.
            let blurred = ends.each_ref().map(|(lane, _)| whole_line[*lane]);
            for (lane, beyond) in &ends {
                let sum = whole_line[beyond.clone()].iter().fold(T::zero(), |sum, &own| sum + own);
                whole_line[*lane] += sum;
            }
            let (values, paths) = (march.inside(whole_line), march.inside(paths));
            light.is_in_air = false;
            for (plane, entries) in march.cells(index, entries, line) {
                march.cross(attenuation, entries, 1.0, paths, &mut light);
                let cell = march.inside(&mut cells[plane * lanes..]);
                for ((cell, &shares), &values) in cell.iter_mut().zip(&light.shares).zip(&*values) {
                    for lane in 0..CHUNK {
                        cell[lane] = shares[lane] * values[lane];
                    }
                }
            }
            for ((lane, _), blurred) in ends.iter().zip(blurred) {
                whole_line[*lane] = blurred;
            }
        }
    }
}

/// Adds to each voxel the cells that it lies in. Its *spot* in each view is its first cell, its share
/// in the plane behind that, and its weights in three bins.
pub(super) struct Unrotate {
    pub shape: Shape,
    /// Whether to add to the image, or to replace it.
    pub keeps: bool,
}

pub(super) const SPOT: usize = 5;

impl Kernel<2, 1> for Unrotate {
    const NAME: &'static str = "unrotate";
    const WGSL: &'static str = include_str!("../../../shaders/unrotate.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        let Shape { views, lanes, margin, planes, width, live, .. } = self.shape;
        [views, lanes, margin, planes, width, live[0], live[1]]
            .map(Word::from)
            .into_iter()
            .chain([f64::from(self.keeps).into()])
            .collect()
    }

    fn grain(&self) -> usize {
        512 * self.shape.width
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [cells, spots]: [&[T]; 2],
        [image]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let Shape { views, lanes, margin, planes, width, live, .. } = self.shape;
        let spots: &[[T; SPOT]] = &spots.as_chunks().0[items.start / width * views..];
        if !self.keeps {
            image.fill(T::zero());
        }
        // A view at a time, so that neighbouring voxels find their cells in the cache.
        for view in 0..views {
            for (column, spots) in image.chunks_exact_mut(width).zip(spots.chunks_exact(views)) {
                let [first, behind, weights @ ..] = spots[view];
                if weights[0].is_zero() {
                    continue;
                }
                for (chunk, voxels) in column.as_chunks_mut().0.iter_mut().enumerate() {
                    let mut sums = *voxels;
                    for (bin, &weight) in
                        weights.iter().enumerate().filter(|(_, weight)| !weight.is_zero())
                    {
                        let at = (whole(first) + bin * planes) * lanes + margin + chunk * CHUNK;
                        add_scaled(&mut sums, weight * (T::one() - behind), chunk_at(cells, at));
                        add_scaled(&mut sums, weight * behind, chunk_at(cells, at + lanes));
                    }
                    *voxels = sums;
                }
                column[..live[0]].fill(T::zero());
                column[live[1]..].fill(T::zero());
            }
        }
    }
}

/// Where a batch's frames are in an array.
#[derive(Clone, Copy)]
pub(super) struct Frames {
    pub first_view: usize,
    pub lines: usize,
    pub lanes: usize,
    pub line_margin: usize,
    pub lane_margin: usize,
}

/// Copies a batch's frames from one array to another. The output's other views stay.
pub(super) struct Reframe {
    /// Views, bins and rows.
    pub size: [usize; 3],
    pub from: Frames,
    pub to: Frames,
}

impl Kernel<1, 1> for Reframe {
    const NAME: &'static str = "reframe";
    const WGSL: &'static str = include_str!("../../../shaders/reframe.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        let frames = [self.from, self.to].map(|frames| {
            [frames.first_view, frames.lines, frames.lanes, frames.line_margin, frames.lane_margin]
        });
        self.size.iter().chain(frames.as_flattened()).map(|&size| size.into()).collect()
    }

    fn threads(&self, _: usize) -> usize {
        self.size[0] * self.to.lines * self.to.lanes
    }

    fn grain(&self) -> usize {
        self.to.lines * self.to.lanes
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [input]: [&[T]; 1],
        [frame]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let Self { size: [views, bins, rows], from, to } = *self;
        let Some(view) =
            (items.start / frame.len()).checked_sub(to.first_view).filter(|&view| view < views)
        else {
            return;
        };
        frame.fill(T::zero());
        for bin in 0..bins {
            let line = (from.first_view + view) * from.lines + from.line_margin + bin;
            frame[(to.line_margin + bin) * to.lanes + to.lane_margin..][..rows]
                .copy_from_slice(&input[line * from.lanes + from.lane_margin..][..rows]);
        }
    }
}
