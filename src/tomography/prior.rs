//! Roughness penalties: `β·Σ w·ψ(a, b)` over the pairs of neighbouring voxels that rays see, where w
//! is the columns' spacing over the pair's distance.

use std::ops::Range;

use fearless_simd::Simd;

use crate::backend::{Kernel, Real, Totals, Word, sum_terms};
use crate::geometry::Spacing;
use crate::projector::Layout;

/// The function ψ of two neighbours, whose difference is d.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Potential {
    /// `d²/2`.
    Quadratic,
    /// `d²/2` up to `|d| = delta`, and `delta·(|d| − delta/2)` beyond.
    Huber {
        /// In the image's unit.
        delta: f64,
    },
    /// `d² / (a + b + gamma·|d|)`.
    RelativeDifference {
        /// Larger values keep edges better.
        gamma: f64,
    },
}

/// What is subtracted from the log-likelihood.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prior {
    /// ψ.
    pub potential: Potential,
    /// Its strength.
    pub beta: f64,
    /// Of the voxels.
    pub spacing: Spacing,
}

impl Prior {
    /// The same prior, for images and counts that are divided by `unit`.
    pub(super) fn in_unit(self, unit: f64) -> Self {
        match self.potential {
            Potential::Quadratic => Self { beta: self.beta * unit, ..self },
            Potential::Huber { delta } => Self {
                beta: self.beta * unit,
                potential: Potential::Huber { delta: delta / unit },
                ..self
            },
            Potential::RelativeDifference { .. } => self,
        }
    }

    /// The least share of its value that a voxel may keep, for its stiffness to bound the penalty.
    pub(super) fn least_share(&self) -> f64 {
        if matches!(self.potential, Potential::RelativeDifference { .. }) { 0.75 } else { 0.0 }
    }

    /// Whether voxels press on each other as hard when they are vanishingly faint, so that their ratios
    /// must settle too before the maximum can be certified.
    pub(super) fn is_scale_free(&self) -> bool {
        matches!(self.potential, Potential::RelativeDifference { .. })
    }
}

/// From the image and the sensitivity, gives each voxel's *cost*, which is its sensitivity plus the
/// penalty's gradient, and its *stiffness*: the curvature of a separable quadratic that lies above the
/// penalty. It totals the penalty, and the positive voxels whose cost is not positive.
pub(crate) struct Penalty<'a> {
    pub prior: Prior,
    pub layout: &'a Layout,
}

impl Penalty<'_> {
    pub const TOTALS: usize = 2;

    /// Of slices and rows, over that of the columns.
    fn spacings(&self) -> [f64; 2] {
        let Spacing { slice, row, column } = self.prior.spacing;
        [slice.unwrap_or(0.0) / column, row / column]
    }

    /// Fills `line` with the values that lie `step` slices on from a row of a group. What is not
    /// there or not seen is NaN.
    #[inline(always)]
    fn gather<T: Real>(
        &self,
        [image, sensitivity]: [&[T]; 2],
        group: usize,
        row: usize,
        step: isize,
        line: &mut [T],
    ) {
        let (width, rows, len) = (self.layout.width, self.layout.lines.len(), line.len());
        let seen =
            |value: T, sensitivity: T| if sensitivity > T::zero() { value } else { T::nan() };
        let first = (group * rows + row) * len;
        let (from, to) = (first + usize::from(step > 0), usize::from(step < 0));
        let sources = image[from..first + len].iter().zip(&sensitivity[from..first + len]);
        line[to..]
            .iter_mut()
            .zip(sources)
            .for_each(|(slot, (&value, &sensitivity))| *slot = seen(value, sensitivity));
        if step != 0 {
            // The last slice of one group and the first of the next are neighbours.
            let (own, theirs) = if step > 0 { (width - 1, 0) } else { (0, width - 1) };
            let other = first.wrapping_add_signed(step * (rows * len) as isize);
            for (column, lanes) in line.chunks_exact_mut(width).enumerate() {
                let at = other.saturating_add(column * width + theirs);
                lanes[own] =
                    if at < image.len() { seen(image[at], sensitivity[at]) } else { T::nan() };
            }
        }
    }

    /// `pair` gives the potential, its slope in the first voxel, and a bound on its curvature there.
    #[inline(always)]
    fn run<T: Real>(
        &self,
        items: Range<usize>,
        inputs: [&[T]; 2],
        [cost, stiffness]: [&mut [T]; 2],
        totals: &mut [f64],
        pair: impl Fn(T, T) -> [T; 3],
    ) {
        let (width, rows, len) =
            (self.layout.width, self.layout.lines.len(), self.layout.positions * self.layout.width);
        let [slice_spacing, row_spacing] = self.spacings();
        let (mut padded, mut values) = (vec![T::nan(); len + 2 * width], vec![T::zero(); len]);
        let lines = cost
            .chunks_exact_mut(len)
            .zip(stiffness.chunks_exact_mut(len))
            .zip(items.start / len..);
        for ((cost, stiffness), line) in lines {
            let [own, sensitivity] = inputs.map(|array| &array[line * len..][..len]);
            let (group, row, values) = (line / rows, line % rows, &mut values[..len]);
            [&mut *cost, &mut *stiffness, &mut *values]
                .into_iter()
                .for_each(|sums| sums.fill(T::zero()));
            for (slice_step, row_step) in (0..9).map(|n| (n / 3 - 1, n % 3 - 1)) {
                let other_row = row.wrapping_add_signed(row_step);
                if other_row >= rows || (slice_step != 0 && slice_spacing == 0.0) {
                    continue;
                }
                self.gather(inputs, group, other_row, slice_step, &mut padded[width..][..len]);
                let across = (slice_step as f64 * slice_spacing).powi(2)
                    + (row_step as f64 * row_spacing).powi(2);
                // A voxel is not its own neighbour.
                let weights = [across + 1.0, across, across + 1.0]
                    .map(|squares| T::of(self.prior.beta.over(squares.sqrt())));
                let others = [&padded[..len], &padded[width..][..len], &padded[2 * width..][..len]];
                for i in 0..len {
                    let mut sums = [T::zero(); 3];
                    for shift in 0..3 {
                        let other = others[shift][i];
                        let is_pair = (sensitivity[i] > T::zero()) & !other.is_nan();
                        let [value, slope, curvature] =
                            pair(own[i], if is_pair { other } else { own[i] });
                        let weight = if is_pair { weights[shift] } else { T::zero() };
                        sums = [
                            sums[0] + weight * value,
                            sums[1] + weight * slope,
                            sums[2] + weight * curvature,
                        ];
                    }
                    values[i] += sums[0];
                    cost[i] += sums[1];
                    stiffness[i] += sums[2] + sums[2];
                }
            }
            cost.iter_mut().zip(sensitivity).for_each(|(cost, &sensitivity)| *cost += sensitivity);
            let [value, free] = sum_terms(
                [values, own, cost],
                #[inline(always)]
                |[value, own, cost]| {
                    [
                        value,
                        if (own > T::zero()) & (cost <= T::zero()) { T::one() } else { T::zero() },
                    ]
                },
            );
            (totals[0], totals[1]) = (totals[0] + 0.5 * value, totals[1] + free);
        }
    }
}

impl Kernel<2, 2> for Penalty<'_> {
    const NAME: &'static str = "penalty";
    const WGSL: &'static str = include_str!("../../shaders/penalty.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        let (potential, edge) = match self.prior.potential {
            Potential::Quadratic => (0, 0.0),
            Potential::Huber { delta } => (1, delta),
            Potential::RelativeDifference { gamma } => (2, gamma),
        };
        let (layout, [slice_spacing, row_spacing]) = (self.layout, self.spacings());
        let sizes = [layout.lines.len(), layout.positions, layout.width, layout.slices, potential]
            .map(Word::from);
        [&sizes[..], &[edge, self.prior.beta, row_spacing, slice_spacing].map(Word::from)].concat()
    }

    fn totals(&self) -> Totals {
        Totals::sums(Self::TOTALS)
    }

    /// Whole rows.
    fn grain(&self) -> usize {
        2048usize.next_multiple_of(self.layout.positions * self.layout.width)
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        inputs: [&[T]; 2],
        outputs: [&mut [T]; 2],
        totals: &mut [f64],
    ) {
        let (half, one) = (T::of(0.5), T::one());
        match self.prior.potential {
            Potential::Quadratic => self.run(
                items,
                inputs,
                outputs,
                totals,
                #[inline(always)]
                |a, b| [half * (a - b) * (a - b), a - b, one],
            ),
            Potential::Huber { delta } => self.run(
                items,
                inputs,
                outputs,
                totals,
                #[inline(always)]
                |a, b| {
                    let (size, delta) = ((a - b).abs(), T::of(delta));
                    let (inner, share) = (size.at_most(delta), delta / size.at_least(delta));
                    [inner * (size - half * inner), (a - b) * share, share]
                },
            ),
            Potential::RelativeDifference { gamma } => self.run(
                items,
                inputs,
                outputs,
                totals,
                #[inline(always)]
                |a, b| {
                    let divisor = |a: T| a + b + T::of(gamma) * (a - b).abs();
                    let scale = one.over(divisor(a));
                    // The curvature is 8b² over the divisor's cube, and a stays above half its value.
                    let steepest =
                        one.over(divisor(half * a).at_most(divisor(b.at_least(half * a))));
                    let (relative, share) = ((a - b) * scale, b * steepest);
                    [
                        (a - b) * relative,
                        relative * (one + (b + b) * scale),
                        T::of(8.0) * share * share * steepest,
                    ]
                },
            ),
        }
    }
}

/// The θ that maximises `voxel·back·ln θ − cost·θ − stiffness·(θ − voxel)²/2`.
#[inline(always)]
pub(crate) fn surrogate_maximum<T: Real>(voxel: T, back: T, cost: T, stiffness: T) -> T {
    let (back, two) = (back.at_least(T::zero()), T::of(2.0));
    let linear = cost - stiffness * voxel;
    let root = (linear * linear + two * two * (stiffness * voxel) * back).sqrt();
    let (small, large) =
        (voxel * (two * back).over(linear + root), (root - linear).over(two * stiffness));
    if linear > T::zero() { small } else { large }
}

/// Moves each voxel toward its [`surrogate_maximum`], from its back projection, cost and stiffness.
pub(super) struct PenalisedUpdate {
    pub relaxation: f64,
    pub least_share: f64,
    /// The least value of a voxel that is positive, or that the objective would raise.
    pub floor: f64,
}

impl Kernel<3, 1> for PenalisedUpdate {
    const NAME: &'static str = "penalised_update";
    const WGSL: &'static str = include_str!("../../shaders/penalised_update.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        vec![self.relaxation.into(), self.least_share.into(), self.floor.into()]
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        inputs: [&[T]; 3],
        [image]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let [back, cost, stiffness] = inputs.map(|array| &array[items.start..][..image.len()]);
        let (relaxation, least_share) = (T::of(self.relaxation), T::of(self.least_share));
        for (i, voxel) in image.iter_mut().enumerate() {
            let best = surrogate_maximum(*voxel, back[i], cost[i], stiffness[i]);
            let is_alive = (*voxel > T::zero()) | (back[i] > cost[i]);
            *voxel = ((T::one() - relaxation) * *voxel + relaxation * best)
                .at_least(least_share * *voxel)
                .at_least(if is_alive { T::of(self.floor) } else { T::zero() })
                .flushed();
        }
    }
}
