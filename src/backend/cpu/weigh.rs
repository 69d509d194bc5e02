//! The weights of a block of quads in one view. The twin of `shaders/shared/shadow.wgsl`.
//!
//! The four pixels of a quad share one window of four bins. So a window is read once for 14 or 16
//! multiply-adds, where four separate pixels would read 12 bins.

use std::ops::{Add, Mul, Range, Sub};

use fearless_simd::{ExtractToken, Simd, SimdBase, SimdFloat};

use crate::backend::Real;
use crate::backend::shadows::{CORNERS, Fan, WINDOW};
use crate::geometry::{Amount, Footprint, Trapezoid};

/// Quads that are weighed side by side.
pub(super) const BLOCK: usize = 16;

/// The x and the y of each quad of a block.
pub(super) type Positions<T> = [[T; BLOCK]; 2];

/// One window of each quad in one view.
pub(super) struct Window<T> {
    footprint: Footprint,
    /// The [`Fan::foot_terms`] of a quad's lowest pixel.
    foot: [[T; 3]; 2],
    shape: Trapezoid<T>,
    /// From the centre of the bin under the quad's foot to the upper edge of the window's first.
    first_edge: T,
    /// The window's first ray, if that bin is the fan's first.
    first_ray: T,
    /// Where the first edge is when the edges that [`Self::weigh_usual`] uses meet a foot.
    knots: [T; 9],
    area: T,
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Weights<T> {
    /// `[pixel][bin][quad]`, with the pixels in the order of their shadows.
    pub of: [[[T; BLOCK]; WINDOW]; 4],
    /// From each quad's foot to the upper edge of its window's first bin.
    edges: [T; BLOCK],
    /// The first ray of each window, plus [`Real::ROUNDER`].
    first_rays: [T; BLOCK],
}

impl<T: Real> Weights<T> {
    /// The rays of a quad's window.
    #[inline(always)]
    pub fn rays(&self, quad: usize) -> Range<usize> {
        let first = self.first_rays[quad].rounded_index();
        first..first + WINDOW
    }
}

/// Whether a pixel may have weight in a bin of its quad's window.
#[inline(always)]
pub(super) const fn may_touch(is_usual: bool, pixel: usize, bin: usize) -> bool {
    !(is_usual && matches!((pixel, bin), (0, 3) | (3, 0)))
}

impl<T: Real> Window<T> {
    /// Rays are counted from `zero_ray`.
    pub fn all(fan: &Fan, zero_ray: usize, farthest: f64) -> impl Iterator<Item = Self> {
        let foot = fan.foot_terms(CORNERS[fan.corner_order()[0]], farthest);
        let (shape, Trapezoid { short, long, .. }) = (fan.view.shape_in::<T>(), fan.view.shape);

        let lower = |start: f64, edge: f64| T::of(start - edge);
        let upper = |start: f64, edge: f64| T::of(start + short + long - edge);
        let knots = [
            upper(0.0, 1.0),
            lower(short, 0.0),
            upper(short, 1.0),
            upper(short, 2.0),
            lower(long, 0.0),
            lower(long, 1.0),
            upper(long, 2.0),
            lower(short + long, 1.0),
            upper(short + long, 2.0),
        ];
        (0..fan.windows()).map(move |window| Self {
            footprint: fan.view.footprint,
            foot,
            shape,
            first_edge: T::of((window * WINDOW) as f64 + 0.5),
            first_ray: T::of((fan.first_ray - zero_ray + window * WINDOW) as f64),
            knots,
            area: shape.area(shape.base()),
        })
    }

    /// Finds where the window of each quad is.
    #[inline(always)]
    pub fn locate<S: Simd>(&self, simd: S, [xs, ys]: &Positions<T>, weights: &mut Weights<T>) {
        let len = T::Native::<S>::LEN;
        let rounder = Quads::splat(simd, T::of(T::ROUNDER));
        for first in (0..BLOCK / len).map(|piece| piece * len) {
            let (x, y) = (Quads::load(simd, &xs[first..]), Quads::load(simd, &ys[first..]));
            let (coarse, fine) = (x.linear(y, self.foot[0]), x.linear(y, self.foot[1]));
            // Rounded in two steps, because the sum of the two parts would lose digits.
            let near = coarse + rounder;
            let rest = coarse - (near - rounder) + fine;
            let more = rest + rounder - rounder;
            (near + Quads::splat(simd, self.first_ray) + more)
                .store(&mut weights.first_rays[first..]);
            (more - rest + Quads::splat(simd, self.first_edge)).store(&mut weights.edges[first..]);
        }
    }

    /// Fills in the weights of windows that have been located.
    #[inline(always)]
    pub fn weigh<S: Simd, const USUAL: bool>(&self, simd: S, weights: &mut Weights<T>) {
        if USUAL { self.weigh_usual(simd, weights) } else { self.weigh_any(weights) }
    }

    #[inline(always)]
    fn weigh_any(&self, weights: &mut Weights<T>) {
        let (shape, edges) = (self.shape, weights.edges);
        let starts = [T::zero(), shape.short, shape.long, shape.base()];
        for (pixel, start) in weights.of.iter_mut().zip(starts) {
            for (bin, weights) in pixel.iter_mut().enumerate() {
                let at = |offset: f64| T::of(bin as f64 + offset) - start;
                let [lower, middle, upper] = [at(-1.0), at(-0.5), at(0.0)];
                let pairs = weights.iter_mut().zip(edges);
                match self.footprint {
                    Footprint::Strip => {
                        for (weight, edge) in pairs {
                            *weight =
                                (shape.area(edge + upper) - shape.area(edge + lower)).positive();
                        }
                    }
                    Footprint::Line => {
                        for (weight, edge) in pairs {
                            *weight = shape.chord(edge + middle);
                        }
                    }
                }
            }
        }
    }

    /// With bin-wide pixels, each edge can cut only certain parts of each shadow. So each area is
    /// taken from the nearer foot, by the shortest formula that holds there.
    #[inline(always)]
    fn weigh_usual<S: Simd>(&self, simd: S, weights: &mut Weights<T>) {
        let (len, whole) = (T::Native::<S>::LEN, Quads::splat(simd, self.area));
        let shape = self.shape.map(
            #[inline(always)]
            |value| Quads::splat(simd, value),
        );
        let [first, second, third, fourth] = &mut weights.of;
        for at in (0..BLOCK / len).map(|piece| piece * len) {
            let edge = Quads::load(simd, &weights.edges[at..]);
            let [a1, b0, b1, b2, c0, c1, c2, d1, d2] = self.knots;

            let before = shape.area_within(edge).store(&mut first[0][at..]);
            let after = shape.corner(edge.short_of(a1)).store(&mut first[2][at..]);
            (whole - before - after).positive().store(&mut first[1][at..]);

            let before = shape.area_within(edge.past(b0).positive()).store(&mut second[0][at..]);
            let after = shape.area_within(edge.short_of(b1).positive());
            (whole - before - after).positive().store(&mut second[1][at..]);
            let tip = shape.corner(edge.short_of(b2)).store(&mut second[3][at..]);
            (after - tip).positive().store(&mut second[2][at..]);

            let tip = shape.corner(edge.past(c0)).store(&mut third[0][at..]);
            let before = shape.area_within(edge.past(c1));
            (before - tip).positive().store(&mut third[1][at..]);
            let after = shape.corner(edge.short_of(c2)).store(&mut third[3][at..]);
            (whole - before - after).positive().store(&mut third[2][at..]);

            let before = shape.area_within(edge.past(d1).positive()).store(&mut fourth[1][at..]);
            let after = shape.area_within(edge.short_of(d2).positive()).store(&mut fourth[3][at..]);
            (whole - before - after).positive().store(&mut fourth[2][at..]);
        }
    }
}

/// A value for each of several quads.
#[derive(Clone, Copy)]
struct Quads<T: Real, S: Simd>(T::Native<S>);

// These are methods because a closure might not be inlined, and would lose the instruction set.
impl<T: Real, S: Simd> Quads<T, S> {
    #[inline(always)]
    fn splat(simd: S, value: T) -> Self {
        Self(SimdBase::splat(simd, value))
    }

    #[inline(always)]
    fn load(simd: S, values: &[T]) -> Self {
        Self(SimdBase::from_slice(simd, &values[..T::Native::<S>::LEN]))
    }

    #[inline(always)]
    fn store(self, values: &mut [T]) -> Self {
        self.0.store_slice(&mut values[..T::Native::<S>::LEN]);
        self
    }

    #[inline(always)]
    fn past(self, value: T) -> Self {
        self - Self::splat(self.0.token(), value)
    }

    #[inline(always)]
    fn short_of(self, value: T) -> Self {
        Self::splat(self.0.token(), value) - self
    }

    /// `a·self + b·other + c`.
    #[inline(always)]
    fn linear(self, other: Self, [a, b, c]: [T; 3]) -> Self {
        let simd = self.0.token();
        Self::splat(simd, c)
            .plus_product(other, Self::splat(simd, b))
            .plus_product(self, Self::splat(simd, a))
    }
}

macro_rules! operator {
    ($operator:ident, $method:ident) => {
        impl<T: Real, S: Simd> $operator for Quads<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    };
}

operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);

impl<T: Real, S: Simd> Amount for Quads<T, S> {
    #[inline(always)]
    fn positive(self) -> Self {
        Self(self.0.max(T::Native::<S>::splat(self.0.token(), T::zero())))
    }

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        Self(a.0.mul_add(b.0, self.0))
    }

    #[inline(always)]
    fn less_product(self, a: Self, b: Self) -> Self {
        Self((-a.0).mul_add(b.0, self.0))
    }
}
