//! The weights of one pixel in one view.
//!
//! Seen along a ray, a square pixel is a trapezoid: chord length against position on the detector.
//! A `line` weight is the trapezoid's height at a bin's centre, and a `strip` weight its area over
//! the bin.

use std::ops::{Add, Mul, Range, Sub};

use num_traits::Float;

use super::{Footprint, ParallelBeam};

/// Overlaps below this, in bin widths, are rounding error where a corner touches an edge.
const SLIVER: f64 = 1e-11;

/// A pixel's shadow. Distances are in bin widths, from its lower foot.
#[derive(Clone, Copy)]
pub(crate) struct Trapezoid<T> {
    /// The shadows of the pixel's two sides. It rises up to `short`, and falls from `long`.
    pub short: T,
    pub long: T,
    pub height: T,
    /// Half the steepness of its sides. It is 0 when rays follow the grid, and they are upright.
    pub curvature: T,
    /// A ray this close to an upright side runs along it.
    pub touching: T,
}

/// A number, or a vector of them.
pub(crate) trait Amount:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// The greater of this and 0.
    fn positive(self) -> Self;
    fn lesser(self, other: Self) -> Self;
    /// `self + a·b`, in one instruction if there is one.
    fn plus_product(self, a: Self, b: Self) -> Self;
    /// `self − a·b`.
    fn less_product(self, a: Self, b: Self) -> Self;
}

// Unlike `max` and `min`, the comparisons have no rule for NaN, and so are one instruction each.
impl<T: Float> Amount for T {
    #[inline(always)]
    fn positive(self) -> T {
        if self > T::zero() { self } else { T::zero() }
    }

    #[inline(always)]
    fn lesser(self, other: T) -> T {
        if self < other { self } else { other }
    }

    #[inline(always)]
    fn plus_product(self, a: T, b: T) -> T {
        self + a * b
    }

    #[inline(always)]
    fn less_product(self, a: T, b: T) -> T {
        self - a * b
    }
}

impl<A: Amount> Trapezoid<A> {
    #[inline(always)]
    pub fn map<B>(self, convert: impl Fn(A) -> B) -> Trapezoid<B> {
        Trapezoid {
            short: convert(self.short),
            long: convert(self.long),
            height: convert(self.height),
            curvature: convert(self.curvature),
            touching: convert(self.touching),
        }
    }

    #[inline(always)]
    pub fn base(&self) -> A {
        self.short + self.long
    }

    /// The area up to `distance`.
    #[inline(always)]
    pub fn area(&self, distance: A) -> A {
        self.area_within(distance.positive().lesser(self.base()))
    }

    /// [`Self::area`], for a `distance` from 0 to the base.
    #[inline(always)]
    pub fn area_within(&self, distance: A) -> A {
        let (rise, fall) = (distance.lesser(self.short), (distance - self.long).positive());
        ((distance - rise) * self.height)
            .plus_product((rise * rise).less_product(fall, fall), self.curvature)
    }

    /// [`Self::area`], for a `distance` that does not pass `short`.
    #[inline(always)]
    pub fn corner(&self, distance: A) -> A {
        distance.positive() * distance * self.curvature
    }
}

impl<T: Float> Trapezoid<T> {
    /// The height at `distance`. A ray along an edge is shared by the pixels on either side.
    #[inline(always)]
    pub fn chord(&self, distance: T) -> T {
        let inside = distance.lesser(self.base() - distance);
        if self.curvature > T::zero() {
            (inside.positive() * (self.curvature + self.curvature)).lesser(self.height)
        } else if inside.abs() < self.touching {
            self.height / (T::one() + T::one())
        } else if inside > T::zero() {
            self.height
        } else {
            T::zero()
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct View {
    pub footprint: Footprint,
    /// Where the lower foot of a pixel on the axis falls, in bins.
    pub origin_bin: f64,
    /// Bins moved for each half pixel along x and y.
    pub step: [f64; 2],
    pub shape: Trapezoid<f64>,
}

impl View {
    pub fn new(beam: &ParallelBeam, angle_deg: f64) -> Self {
        Self::with(beam.footprint, beam.centre_bin, beam.grid.pixel_bins, angle_deg)
    }

    /// `side` is that of a pixel, in bin widths.
    pub fn with(footprint: Footprint, centre_bin: f64, side: f64, angle_deg: f64) -> Self {
        let (sin, cos) = angle_deg.to_radians().sin_cos();
        let [cos, sin] = [cos, sin].map(|value| if value.abs() < SLIVER { 0.0 } else { value });
        let (long, short) = (cos.abs().max(sin.abs()), cos.abs().min(sin.abs()));
        let shape = Trapezoid {
            short: side * short,
            long: side * long,
            height: side / long,
            curvature: if short > 0.0 { 0.5 / (long * short) } else { 0.0 },
            touching: 2.0 * SLIVER,
        };
        let origin_bin = centre_bin - 0.5 * shape.base();
        Self { footprint, origin_bin, step: [0.5 * side * cos, 0.5 * side * sin], shape }
    }

    /// The shadow in another precision.
    pub fn shape_in<T: Float>(&self) -> Trapezoid<T> {
        let convert = |value: f64| T::from(value).expect("floats convert");
        let rounding = T::epsilon() * convert(8.0 * (self.shape.long + 1.0));
        let shape = self.shape.map(convert);
        Trapezoid { touching: shape.touching.max(rounding), ..shape }
    }

    /// Where the lower foot of the pixel at `[x, y]` (in half pixels) falls, in bins.
    #[inline(always)]
    pub fn foot(&self, [x, y]: [f64; 2]) -> f64 {
        self.origin_bin + x * self.step[0] + y * self.step[1]
    }

    /// Calls `visit(bin, weight)` for each bin of `window` in which the pixel has weight.
    #[inline]
    pub fn each_weight(
        &self,
        position: [i32; 2],
        window: &Range<i32>,
        mut visit: impl FnMut(i32, f64),
    ) {
        let margin = match self.footprint {
            Footprint::Strip => 0.5 - SLIVER,
            // Enough to outlast the rounding below, so that a ray along an edge is found.
            Footprint::Line => 1e-9,
        };
        // Truncation is `floor` for positive numbers, and needs no call on any processor.
        let above = |bin: f64| (bin + 131_072.0) as i32 - 131_071;
        let (shape, foot) = (&self.shape, self.foot(position.map(f64::from)));
        let first = above(foot - margin).max(window.start);
        let mut below = shape.area(f64::from(first) - 0.5 - foot);
        for bin in first..above(foot + shape.base() + margin).min(window.end) {
            let distance = f64::from(bin) - foot;
            let weight = match self.footprint {
                Footprint::Strip => {
                    let area = shape.area(distance + 0.5);
                    area - std::mem::replace(&mut below, area)
                }
                Footprint::Line => shape.chord(distance),
            };
            if weight > SLIVER * shape.height {
                visit(bin, weight);
            }
        }
    }
}
