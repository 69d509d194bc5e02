//! The Rust twins of the PET projector's shaders.
//!
//! *Cells* are `[group of planes][view][bin][slab][plane]`, and data `[view][bin][sinogram]`. A tube
//! is one or two *strands*, each a plane high, so that a segment's strands are one plane apart. A
//! strand that passes beyond an end plane finds that plane's values there.

use std::ops::Range;

use fearless_simd::Simd;

use crate::backend::{Kernel, Real, Word};
use crate::projector::lanes::{CHUNK, Chunk, add_scaled, chunk_at, whole};

/// The padding at each end of a line of planes or strands, which a chunk that misses the line reads.
const PAD: usize = CHUNK + 1;

/// The sizes of a batch.
///
/// Its kernels first read a table of tubes. For each bin, that has the planes that a ring difference of
/// 1 climbs in a slab, and its tilt. For each segment it then has the fields of [`Segment`].
#[derive(Clone, Copy)]
pub(super) struct Tubes {
    pub first_view: usize,
    pub views: usize,
    /// The views that the cells have room for.
    pub room: usize,
    pub bins: usize,
    pub slabs: usize,
    pub planes: usize,
    pub sinograms: usize,
    pub segments: usize,
}

/// One segment, seen from one bin.
struct Segment<T> {
    first: usize,
    strands: usize,
    stride: usize,
    /// The plane of the first strand in the middle slab, and its rise from slab to slab.
    lowest: T,
    climb: T,
    /// A strand's share of its tube, times the lengthening by its tilt.
    gain: T,
}

impl Tubes {
    fn uniforms(&self) -> Vec<Word> {
        [
            self.first_view,
            self.views,
            self.room,
            self.bins,
            self.slabs,
            self.planes,
            self.sinograms,
            self.segments,
        ]
        .map(Word::from)
        .to_vec()
    }

    #[inline(always)]
    fn segments<T: Real>(&self, table: &[T], bin: usize) -> impl Iterator<Item = Segment<T>> {
        table[2 * self.bins..].as_chunks().0.iter().map(
            move |&[first, strands, stride, lowest, obliqueness]| Segment {
                first: whole(first),
                strands: whole(strands),
                stride: whole(stride),
                lowest,
                climb: obliqueness * table[2 * bin],
                gain: (T::one() + (obliqueness * table[2 * bin + 1]).powi(2)).sqrt() / stride,
            },
        )
    }

    /// The plane below a segment's first strand in a slab, and the strand's share in the next.
    #[inline(always)]
    fn crossing<T: Real>(&self, segment: &Segment<T>, slab: usize) -> (isize, T) {
        let height = segment.lowest
            + segment.climb * T::of(slab as i32 as f64 - 0.5 * (self.slabs - 1) as f64);
        (height.floor().wide() as i32 as isize, height - height.floor())
    }

    /// Gives a ray's cells in the end planes the parts of a segment's strands that pass beyond those.
    #[inline(always)]
    fn add_beyond_ends<T: Real>(
        &self,
        segment: &Segment<T>,
        strands: &[T],
        first_plane: usize,
        cells: &mut [T],
    ) {
        // A segment is centred on the scanner, so it leaves by both ends or by neither. Most do not.
        let deepest = segment.climb.abs() * T::of(0.5 * (self.slabs - 1) as f64);
        if segment.lowest >= deepest {
            return;
        }
        let last_lane = self.planes - 1 - first_plane;
        // The sum of the outermost strands, of which the last may count only in part.
        let outermost = |strands: &mut dyn Iterator<Item = &T>, mut count: T| {
            let mut sum = T::zero();
            while count > T::zero()
                && let Some(&strand) = strands.next()
            {
                sum += strand * count.at_most(T::one());
                count -= T::one();
            }
            sum
        };
        for (slab, cell) in cells.as_chunks_mut::<CHUNK>().0.iter_mut().enumerate() {
            let rise = segment.climb * T::of(slab as f64 - 0.5 * (self.slabs - 1) as f64);
            if first_plane == 0 {
                cell[0] += outermost(&mut strands.iter(), -segment.lowest - rise);
            }
            if last_lane < CHUNK {
                cell[last_lane] += outermost(&mut strands.iter().rev(), rise - segment.lowest);
            }
        }
    }
}

/// Adds a mix of the chunks at `first` and at the next place of a padded line.
#[inline(always)]
fn add_between<T: Real>(sums: &mut Chunk<T>, line: &[T], first: isize, next_share: T) {
    let at = (first + PAD as isize).max(0).min((line.len() - PAD) as isize) as usize;
    add_scaled(sums, T::one() - next_share, chunk_at(line, at));
    add_scaled(sums, next_share, chunk_at(line, at + 1));
}

/// Sums each tube through the slabs of its ray. The data's other views stay.
pub(super) struct Slant(pub Tubes);

impl Kernel<2, 1> for Slant {
    const NAME: &'static str = "slant";
    const WGSL: &'static str = concat!(
        include_str!("../../../shaders/shared/slant.wgsl"),
        include_str!("../../../shaders/slant.wgsl")
    );

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    fn threads(&self, _: usize) -> usize {
        self.0.views * self.0.bins * self.0.sinograms
    }

    fn grain(&self) -> usize {
        32 * self.0.sinograms
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [table, cells]: [&[T]; 2],
        [data]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let tubes @ Tubes { bins, slabs, planes, sinograms, .. } = self.0;
        let (len, mut lines, mut filled) = (planes + 2 * PAD, Vec::new(), Vec::new());
        for (data, ray) in data.chunks_exact_mut(sinograms).zip(items.start / sinograms..) {
            let Some(ray) =
                ray.checked_sub(tubes.first_view * bins).filter(|&ray| ray < tubes.views * bins)
            else {
                continue;
            };
            lines.resize(slabs * len, T::zero());
            filled.clear();
            for (slab, line) in lines.chunks_exact_mut(len).enumerate() {
                for (group, part) in line[PAD..][..planes].chunks_mut(CHUNK).enumerate() {
                    part.copy_from_slice(
                        &cells[((group * tubes.room * bins + ray) * slabs + slab) * CHUNK..]
                            [..part.len()],
                    );
                }
                if line[PAD..][..planes].iter().any(|value| !value.is_zero()) {
                    let (first, last) = (line[PAD], line[PAD + planes - 1]);
                    line[..PAD].fill(first);
                    line[PAD + planes..].fill(last);
                    filled.push(slab);
                }
            }
            for segment in tubes.segments(table, ray % bins) {
                let positions = &mut data[segment.first..][..segment.strands / segment.stride];
                for (chunk, positions) in positions.chunks_mut(CHUNK / segment.stride).enumerate() {
                    let mut sums = [T::zero(); CHUNK];
                    for &slab in &filled {
                        let (plane, share) = tubes.crossing(&segment, slab);
                        add_between(
                            &mut sums,
                            &lines[slab * len..][..len],
                            plane + (chunk * CHUNK) as isize,
                            share,
                        );
                    }
                    let strands = sums.map(|sum| segment.gain * sum);
                    match segment.stride {
                        1 => positions.copy_from_slice(&strands[..positions.len()]),
                        _ => positions
                            .iter_mut()
                            .zip(strands.as_chunks().0)
                            .for_each(|(tube, &[low, high])| *tube = low + high),
                    }
                }
            }
        }
    }
}

/// The transpose of [`Slant`].
pub(super) struct Unslant(pub Tubes);

impl Kernel<2, 1> for Unslant {
    const NAME: &'static str = "unslant";
    const WGSL: &'static str = concat!(
        include_str!("../../../shaders/shared/slant.wgsl"),
        include_str!("../../../shaders/unslant.wgsl")
    );

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    fn grain(&self) -> usize {
        32 * self.0.slabs * CHUNK
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [table, data]: [&[T]; 2],
        [cells]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let tubes @ Tubes { bins, slabs, planes, sinograms, .. } = self.0;
        let len = planes + 1 + 2 * PAD;
        let (mut lines, mut segments) = (vec![T::zero(); tubes.segments * len], Vec::new());
        for (cells, number) in
            cells.chunks_exact_mut(slabs * CHUNK).zip(items.start / (slabs * CHUNK)..)
        {
            let (first_plane, ray) =
                (number / (tubes.room * bins) * CHUNK, number % (tubes.room * bins));
            if ray >= tubes.views * bins {
                continue;
            }
            segments.clear();
            segments.extend(tubes.segments(table, ray % bins));
            for (segment, line) in segments.iter().zip(lines.chunks_exact_mut(len)) {
                let (strands, data) = (
                    &mut line[PAD..][..segment.strands],
                    &data[(tubes.first_view * bins + ray) * sinograms + segment.first..],
                );
                match segment.stride {
                    1 => strands
                        .iter_mut()
                        .zip(data)
                        .for_each(|(strand, &tube)| *strand = segment.gain * tube),
                    _ => strands
                        .as_chunks_mut()
                        .0
                        .iter_mut()
                        .zip(data)
                        .for_each(|(pair, &tube)| *pair = [segment.gain * tube; 2]),
                }
            }
            for (slab, cell) in cells.as_chunks_mut().0.iter_mut().enumerate() {
                let mut sums = [T::zero(); CHUNK];
                for (segment, line) in segments.iter().zip(lines.chunks_exact(len)) {
                    let (plane, share) = tubes.crossing(segment, slab);
                    add_between(
                        &mut sums,
                        line,
                        first_plane as isize - plane - 1,
                        T::one() - share,
                    );
                }
                *cell = sums;
                cell[(planes - first_plane).min(CHUNK)..].fill(T::zero());
            }
            for (segment, line) in segments.iter().zip(lines.chunks_exact(len)) {
                tubes.add_beyond_ends(segment, &line[PAD..][..segment.strands], first_plane, cells);
            }
        }
    }
}

/// Blurs an image along one axis, by some taps. Voxels beyond the reach neither give nor take, and the
/// planes are mirrored at the ends, where the body goes on. So it is its own transpose.
#[derive(Clone, Copy)]
pub(super) struct Resolution {
    /// 0 for planes, 1 for rows and 2 for columns.
    pub axis: usize,
    /// At most [`CHUNK`].
    pub radius: usize,
    pub side: usize,
    pub planes: usize,
    /// Its square, in half pixels.
    pub reach: usize,
}

impl Kernel<2, 1> for Resolution {
    const NAME: &'static str = "resolution";
    const WGSL: &'static str = include_str!("../../../shaders/resolution.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        [self.axis, self.radius, self.side, self.planes, self.reach].map(Word::from).to_vec()
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [taps, input]: [&[T]; 2],
        [output]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let Self { axis, radius, side, planes, reach } = *self;
        let squared = |index: usize| (2 * index).abs_diff(side - 1).pow(2);
        let source = |[group, row, column]: [usize; 3]| {
            let is_inside = group < planes.div_ceil(CHUNK)
                && row.max(column) < side
                && squared(row) + squared(column) <= reach;
            is_inside.then(|| chunk_at(input, ((group * side + row) * side + column) * CHUNK))
        };
        for (voxels, pixel) in output.as_chunks_mut().0.iter_mut().zip(items.start / CHUNK..) {
            let (here, mut sums) =
                ([pixel / (side * side), pixel / side % side, pixel % side], [T::zero(); CHUNK]);
            let moved = |step: usize, back: usize| {
                source(std::array::from_fn(|own| {
                    if own == axis { (here[own] + step).wrapping_sub(back) } else { here[own] }
                }))
            };
            if source(here).is_some() && axis == 0 {
                let mut line =
                    [0, 1, 2].map(|step| moved(step, 1).copied().unwrap_or([T::zero(); CHUNK]));
                let line = line.as_flattened_mut();
                // The line begins a chunk before this group.
                let place =
                    |plane: isize| (plane + (1 - here[0] as isize) * CHUNK as isize) as usize;
                let below = (1..=radius as isize).map(|step| -step);
                for plane in below.chain(planes as isize..(planes + radius) as isize) {
                    let folded = plane.rem_euclid(2 * planes as isize);
                    let mirrored = folded.min(2 * planes as isize - 1 - folded);
                    if place(plane).max(place(mirrored)) < line.len() {
                        line[place(plane)] = line[place(mirrored)];
                    }
                }
                for (tap, &weight) in taps.iter().enumerate() {
                    add_scaled(&mut sums, weight, chunk_at(line, CHUNK - radius + tap));
                }
            } else if source(here).is_some() {
                for (tap, &weight) in taps.iter().enumerate() {
                    if let Some(values) = moved(tap, radius) {
                        add_scaled(&mut sums, weight, values);
                    }
                }
            }
            *voxels = sums;
            voxels[(planes - here[0] * CHUNK).min(CHUNK)..].fill(T::zero());
        }
    }
}
