//! Samples that are censored from above, and the kernels that integrate over what is hidden.

use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::Simd;
use rayon::prelude::*;

use super::{LN_TAU, upload};
use crate::Result;
use crate::backend::{Backend, Kernel, Real, Totals, Word};
use crate::em::dense::gauss_legendre;

/// Gauss–Legendre nodes, which give both tails to 1e-14.
const NODES: usize = 64;

/// Censoring points this close, in units of the tail's smoothness, are merged into two. That changes a
/// sum over them by the fourth power of this over 4320, which is under 1e-12 for each.
const MERGED_WIDTH: f64 = 0.008;

/// A sample in which some values are only known to be above a point.
#[derive(Clone, Debug, Default)]
pub struct Censored {
    /// The values that were seen.
    pub observed: Vec<f64>,
    /// The point at which each of the others was censored.
    pub censored: Vec<f64>,
}

impl Censored {
    /// Censors every value that is above `point`.
    pub fn above(point: f64, values: impl Iterator<Item = f64>) -> Self {
        let (observed, hidden): (Vec<_>, Vec<_>) = values.partition(|&value| value <= point);
        Self { observed, censored: vec![point; hidden.len()] }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = f64> + Clone {
        self.observed.iter().chain(&self.censored).copied()
    }

    /// The standard deviation of the values that were seen.
    pub(super) fn spread(&self) -> f64 {
        ndarray::aview1(&self.observed).std(0.0)
    }

    /// Whether the likelihood has a maximum, which it lacks if a spike could explain everything.
    pub(super) fn is_informative(&self) -> bool {
        let [first, _, ..] = self.observed[..] else { return false };
        self.observed.iter().any(|&value| value != first)
            || self.censored.iter().any(|&point| point > first)
    }
}

/// The censoring points of a sample, on a backend.
pub(super) struct Tails<B: Backend> {
    backend: B,
    arrays: [B::Array; 3],
    distinct: usize,
    pub count: f64,
}

impl<B: Backend> Tails<B> {
    /// Over a length of `smooth_within(point)` the law's tail changes by about its own size.
    pub fn new(
        backend: &B,
        points: impl Iterator<Item = f64>,
        smooth_within: impl Fn(f64) -> f64,
    ) -> Result<Self> {
        static RULE: LazyLock<(Vec<f64>, Vec<f64>)> =
            LazyLock::new(|| gauss_legendre(NODES).into_iter().unzip());
        let mut points: Vec<_> = points.collect();
        points.par_sort_unstable_by(f64::total_cmp);
        let (mut rest, mut merged) = (&points[..], Vec::new());
        while let Some(&first) = rest.first() {
            let end = first + MERGED_WIDTH * smooth_within(first);
            let close;
            (close, rest) = rest.split_at(rest.partition_point(|&point| point <= end));
            merged.extend(two_point_rule(close).into_iter().filter(|&(_, weight)| weight > 0.0));
        }
        let arrays = [
            upload(backend, merged.iter().map(|node| node.0))?,
            upload(backend, merged.iter().map(|node| node.1))?,
            upload(backend, RULE.0.iter().chain(&RULE.1).copied())?,
        ];
        Ok(Self {
            backend: backend.clone(),
            arrays,
            distinct: merged.len(),
            count: points.len() as f64,
        })
    }

    pub fn totals(&self, kernel: &impl Kernel<3, 0>) -> Result<[f64; 3]> {
        let totals = self.backend.totals(kernel, self.distinct, self.arrays.each_ref(), [])?;
        Ok([totals[0], totals[1], totals[2]])
    }
}

/// Two weighted points that have the same count and first three moments as these sorted ones.
fn two_point_rule(points: &[f64]) -> [(f64, f64); 2] {
    let (count, first, width) =
        (points.len() as f64, points[0], points[points.len() - 1] - points[0]);
    if width == 0.0 {
        return [(first, count), (first, 0.0)];
    }
    let moment = |about: f64, power| {
        points.iter().map(|point| ((point - first) / width - about).powi(power)).sum::<f64>()
            / count
    };
    let mean = moment(0.0, 1);
    let (variance, lean) = (moment(mean, 2), 0.5 * moment(mean, 3) / moment(mean, 2));
    let reach = (lean * lean + variance).sqrt();
    [-1.0, 1.0].map(|side| {
        (first + width * (mean + lean + side * reach), 0.5 * count * (1.0 - side * lean / reach))
    })
}

/// The quadrature of `K` functions over `[0, 1]`.
#[inline(always)]
fn integrate<T: Real, const K: usize>(rule: &[T], functions: impl Fn(T) -> [T; K]) -> [T; K] {
    let (nodes, weights) = rule[..2 * NODES].split_at(NODES);
    let mut terms = [[T::zero(); NODES]; K];
    for node in 0..NODES {
        let values = functions(nodes[node]);
        (0..K).for_each(|k| terms[k][node] = weights[node] * values[k]);
    }
    // Eight running sums vectorise, where one would not.
    let add = |sums: [T; 8], terms: &[T; 8]| std::array::from_fn(|lane| sums[lane] + terms[lane]);
    terms.each_ref().map(|terms| {
        terms.as_chunks().0.iter().fold([T::zero(); 8], add).into_iter().fold(T::zero(), T::add)
    })
}

/// Adds up three terms for each censored value.
#[inline(always)]
fn sum_tails<T: Real>(
    items: Range<usize>,
    [points, repeats, _]: [&[T]; 3],
    totals: &mut [f64],
    terms: impl Fn(T) -> [T; 3],
) {
    for i in items {
        for (total, term) in totals.iter_mut().zip(terms(points[i])) {
            *total += (repeats[i] * term).wide();
        }
    }
}

/// With a the standard score of a censoring point and h the hazard there, totals `h`, `a·h` and
/// `ln(1 − Φ(a))`.
pub(super) struct NormalTail {
    pub mean: f64,
    pub deviation: f64,
}

impl Kernel<3, 0> for NormalTail {
    const NAME: &'static str = "normal_tail";
    const WGSL: &'static str = concat!(
        include_str!("../../shaders/shared/tail.wgsl"),
        include_str!("../../shaders/normal_tail.wgsl")
    );

    fn uniforms(&self) -> Vec<Word> {
        vec![self.mean.into(), self.deviation.into()]
    }

    fn totals(&self) -> Totals {
        Totals::sums(3)
    }

    fn grain(&self) -> usize {
        256
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        inputs: [&[T]; 3],
        _: [&mut [T]; 0],
        totals: &mut [f64],
    ) {
        let (half, eighty) = (T::of(0.5), T::of(80.0));
        sum_tails(
            items,
            inputs,
            totals,
            #[inline(always)]
            |point| {
                let score = (point - T::of(self.mean)) / T::of(self.deviation);
                // Mills' ratio is the integral of exp(−|a|t − t²/2), which ends where that is exp(−40).
                let size = score.abs();
                let span = eighty / ((size * size + eighty).sqrt() + size);
                let [mills] = integrate(
                    inputs[2],
                    #[inline(always)]
                    |node| [span * (-span * node * (size + half * span * node)).exponential()],
                );
                let log_density = -half * (score * score + T::of(LN_TAU));
                let (hazard, log_tail) = if score < T::zero() {
                    let tail = T::one() - log_density.exponential() * mills;
                    (log_density.exponential() / tail, tail.log_positive())
                } else {
                    (mills.recip(), log_density + mills.log_positive())
                };
                [hazard, hazard * score, log_tail]
            },
        );
    }
}

/// With x a hidden value over the scale and α the shape, totals `E x − α`, `E ln(x/α)`, and the log
/// of the tail's probability less `α ln α − α − ln Γ(α)`.
pub(super) struct GammaTail {
    pub scale: f64,
    pub shape: f64,
}

impl Kernel<3, 0> for GammaTail {
    const NAME: &'static str = "gamma_tail";
    const WGSL: &'static str = concat!(
        include_str!("../../shaders/shared/tail.wgsl"),
        include_str!("../../shaders/gamma_tail.wgsl")
    );

    fn uniforms(&self) -> Vec<Word> {
        vec![self.scale.into(), self.shape.into()]
    }

    fn totals(&self) -> Totals {
        Totals::sums(3)
    }

    fn grain(&self) -> usize {
        128
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        inputs: [&[T]; 3],
        _: [&mut [T]; 0],
        totals: &mut [f64],
    ) {
        let (shape, per_scale) = (T::of(self.shape), T::of(1.0 / self.scale));
        let (lowest, headroom) = (
            T::of(-40.0 / self.shape - (80.0 / self.shape).sqrt()),
            T::of(40.0 + 10.0 * self.shape.sqrt()),
        );
        sum_tails(
            items,
            inputs,
            totals,
            #[inline(always)]
            |point| {
                // The variable is u = ln(x/peak), where the tail's density in ln x peaks.
                let peak = (point * per_scale).at_least(shape);
                let low = T::log_ratio(point * per_scale, peak).at_least(lowest);
                let span = (T::one() + headroom / peak).log_positive() - low;
                let [mass, growth, log] = integrate(
                    inputs[2],
                    #[inline(always)]
                    |node| {
                        let u = low + span * node;
                        let growth = u.exp_less_one();
                        let density = (shape * u - peak * growth).exponential();
                        [density, density * growth, density * u]
                    },
                );
                [
                    peak - shape + peak * growth / mass,
                    T::log_ratio(peak, shape) + log / mass,
                    (span * mass).log_positive() - T::divergence(shape, peak),
                ]
            },
        );
    }
}
