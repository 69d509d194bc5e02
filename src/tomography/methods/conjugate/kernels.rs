//! The Rust twins of the shaders of conjugate directions.

use std::ops::Range;

use fearless_simd::Simd;

use crate::backend::{Kernel, Real, Totals, Word, largest, sum_terms};
use crate::tomography::bins::{Terms, bin_shader};

/// The length being tried, which in the end is the one taken.
pub(super) const LENGTH: usize = 0;
/// The longest length known to go uphill all the way, and the shortest known not to.
const LOW: usize = 1;
const HIGH: usize = 2;
const LAST_LENGTH: usize = 3;
const LAST_SLOPE: usize = 4;
/// Where the next search begins. It is 0 before the first.
const GUESS: usize = 5;
/// The first total of the last [`Precondition`], or 0 to forget the last direction.
const LAST_PRODUCT: usize = 6;
pub(super) const SCALARS: usize = 7;

macro_rules! search_shader {
    ($body:expr) => {
        concat!(include_str!("../../../../shaders/shared/search.wgsl"), $body)
    };
}

/// Gives the gradient γ and the scaled step z, and totals `z·γ` and `z·(γ − previous γ)`.
pub(super) struct Precondition {
    pub has_penalty: bool,
}

impl Kernel<5, 2> for Precondition {
    const NAME: &'static str = "precondition";
    const WGSL: &'static str = include_str!("../../../../shaders/precondition.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        vec![self.has_penalty.into()]
    }

    fn totals(&self) -> Totals {
        Totals::sums(2)
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        inputs: [&[T]; 5],
        outputs: [&mut [T]; 2],
        totals: &mut [f64],
    ) {
        let (len, share) = (items.len(), T::of(0.5 * f64::from(self.has_penalty)));
        let [image, sensitivity, back, cost, stiffness] =
            inputs.map(|array| &array[items.start..][..len]);
        let [gradient, scaled] = outputs.map(|array| &mut array[..len]);
        let slope = |i: usize| back[i] - cost[i];
        (0..len).for_each(|i| {
            scaled[i] = image[i] * slope(i).over(sensitivity[i] + share * stiffness[i] * image[i])
        });
        totals.copy_from_slice(&sum_terms(
            [scaled, back, cost, gradient],
            #[inline(always)]
            |[step, back, cost, previous]| [step * (back - cost), step * (back - cost - previous)],
        ));
        (0..len).for_each(|i| gradient[i] = slope(i));
    }
}

/// The next direction d, bent so that no voxel would lose over 70% at the expected length. It totals
/// `d·γ`, and the largest share of a voxel that a unit length removes.
pub(super) struct Bend;

impl Kernel<5, 1> for Bend {
    const NAME: &'static str = "bend";
    const WGSL: &'static str = search_shader!(include_str!("../../../../shaders/bend.wgsl"));

    fn totals(&self) -> Totals {
        Totals { sums: 1, maxima: 1 }
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [image, gradient, scaled, products, state]: [&[T]; 5],
        [direction]: [&mut [T]; 1],
        totals: &mut [f64],
    ) {
        let len = direction.len();
        let [image, gradient, scaled] =
            [image, gradient, scaled].map(|array| &array[items.start..][..len]);
        let memory = products[1].over(state[LAST_PRODUCT]).at_least(T::zero());
        let loss = T::of(-0.7) / state[GUESS].at_least(T::one());
        (0..len).for_each(|i| {
            direction[i] = (scaled[i] + memory * direction[i]).at_least(loss * image[i])
        });
        totals[0] = sum_terms(
            [direction, gradient],
            #[inline(always)]
            |[step, slope]| [step * slope],
        )[0];
        totals[1] = largest(
            [direction, image],
            #[inline(always)]
            |[step, voxel]| (-step).over(voxel),
        );
    }
}

/// The log-likelihood's slope along a projected direction, at the length being tried.
pub(super) struct DataSlope(pub Terms);

impl Kernel<6, 0> for DataSlope {
    const NAME: &'static str = "data_slope";
    const WGSL: &'static str = search_shader!(bin_shader!("data_slope"));

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    fn totals(&self) -> Totals {
        Totals::sums(1)
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [data @ .., projected, state]: [&[T]; 6],
        _: [&mut [T]; 0],
        totals: &mut [f64],
    ) {
        let ([counts, factors, background, projection], terms, length) =
            (data, self.0, state[LENGTH]);
        let arrays =
            [counts, factors, background, projection, projected].map(|array| &array[items.clone()]);
        totals.copy_from_slice(&sum_terms(
            arrays,
            #[inline(always)]
            |[values @ .., projected]| {
                let bin = terms.bin(values);
                let change = bin.factor * projected;
                [change * (bin.counts.over(bin.mean + length * change) - T::one())]
            },
        ));
    }
}

/// The penalty's slope: the direction times the cost less the sensitivity.
pub(super) struct PenaltySlope;

impl Kernel<3, 0> for PenaltySlope {
    const NAME: &'static str = "penalty_slope";
    const WGSL: &'static str = include_str!("../../../../shaders/penalty_slope.wgsl");

    fn totals(&self) -> Totals {
        Totals::sums(1)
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
        totals.copy_from_slice(&sum_terms(
            inputs.map(|array| &array[items.clone()]),
            #[inline(always)]
            |[step, cost, seen]| [step * (cost - seen)],
        ));
    }
}

/// One round of a bracketed secant search for the slope's zero.
///
/// It ends on a length where the slope was still positive. The objective is concave, so that cannot
/// lower it; and each round aims a little short, so that such a length is close to the best.
pub(super) struct Search {
    pub is_first: bool,
    pub is_last: bool,
}

impl Kernel<3, 1> for Search {
    const NAME: &'static str = "search";
    const WGSL: &'static str = search_shader!(include_str!("../../../../shaders/search.wgsl"));

    fn uniforms(&self) -> Vec<Word> {
        vec![self.is_first.into(), self.is_last.into()]
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        _: Range<usize>,
        [products, bend, slopes]: [&[T]; 3],
        [state]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let (zero, longest) = (T::zero(), T::of(0.99) / bend[1].at_least(T::of(1e-3)));
        if self.is_first {
            state[LENGTH] =
                if state[GUESS] > zero { state[GUESS] } else { T::one() }.at_most(longest);
            (state[LOW], state[HIGH], state[LAST_LENGTH], state[LAST_SLOPE]) =
                (zero, longest, zero, bend[0]);
            return;
        }
        let (tried, slope) = (state[LENGTH], slopes[0] - slopes[1]);
        state[if slope >= zero { LOW } else { HIGH }] = tried;
        let (low, high) = (state[LOW], state[HIGH]);
        if self.is_last {
            state[LENGTH] = low;
            (state[GUESS], state[LAST_PRODUCT]) = if low > zero {
                (low, products[0])
            } else {
                ((T::of(0.25) * high).at_least(T::of(1e-6)), zero)
            };
            return;
        }
        let moved = tried - state[LAST_LENGTH];
        let fall = (state[LAST_SLOPE] - slope) * moved.signum();
        let next = if fall > zero {
            (T::of(0.995) * (tried + slope * moved.abs() / fall)).at_most(longest)
        } else {
            longest
        };
        let is_new =
            next > low && (next < high || (next == longest && high == longest && tried < longest));
        state[LENGTH] = if is_new { next } else { T::of(0.5) * (low + high) };
        (state[LAST_LENGTH], state[LAST_SLOPE]) = (tried, slope);
    }
}

/// `values ← values + length · direction`.
pub(super) struct Advance;

impl Kernel<2, 1> for Advance {
    const NAME: &'static str = "advance";
    const WGSL: &'static str = search_shader!(include_str!("../../../../shaders/advance.wgsl"));

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [direction, state]: [&[T]; 2],
        [values]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let length = state[LENGTH];
        values
            .iter_mut()
            .zip(&direction[items])
            .for_each(|(value, &step)| *value = (*value + length * step).flushed());
    }
}
