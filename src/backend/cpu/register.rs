//! The lanes of a row or column, as the vector registers that suit their number.

use fearless_simd::{Level, Simd, SimdBase, SimdFloat, dispatch};

use crate::backend::{MAX_LANES, Real};

/// Work that holds an `R` of lanes at a time, and repeats until all `LANES` are done.
pub(super) trait LaneWork<T> {
    fn run<S: Simd, R: Register<T, S>, const LANES: usize>(self, simd: S);
}

pub(super) fn run<T: Real>(level: Level, lanes: usize, work: impl LaneWork<T>) {
    match lanes {
        1 => dispatch!(level, simd => choose::<T, _, 1>(simd, work)),
        2 => dispatch!(level, simd => choose::<T, _, 2>(simd, work)),
        4 => dispatch!(level, simd => choose::<T, _, 4>(simd, work)),
        8 => dispatch!(level, simd => choose::<T, _, 8>(simd, work)),
        16 => dispatch!(level, simd => choose::<T, _, 16>(simd, work)),
        _ => dispatch!(level, simd => choose::<T, _, MAX_LANES>(simd, work)),
    }
}

#[inline(always)]
fn choose<T: Real, S: Simd, const LANES: usize>(simd: S, work: impl LaneWork<T>) {
    if const { LANES > T::Native::<S>::LEN } {
        work.run::<S, Pair<Vector<T::Native<S>>>, LANES>(simd);
    } else if const { LANES == T::Native::<S>::LEN } {
        work.run::<S, Vector<T::Native<S>>, LANES>(simd);
    } else if const { LANES == T::Vector256::<S>::LEN } {
        work.run::<S, Vector<T::Vector256<S>>, LANES>(simd);
    } else if const { LANES == T::Vector128::<S>::LEN } {
        work.run::<S, Vector<T::Vector128<S>>, LANES>(simd);
    } else {
        work.run::<S, Narrow<T::Vector128<S>, LANES>, LANES>(simd);
    }
}

/// `LEN` lanes. A slice that is given to one may be longer.
pub(super) trait Register<T, S>: Copy {
    const LEN: usize;
    /// Whether it is two registers, whose additions overlap.
    const IS_PAIR: bool = false;
    fn zero(simd: S) -> Self;
    fn load(simd: S, values: &[T]) -> Self;
    fn store(self, values: &mut [T]);
    fn plus(self, other: Self) -> Self;
    /// `self + weight · values`.
    fn plus_scaled(self, weight: T, values: Self) -> Self;
}

#[derive(Clone, Copy)]
struct Vector<V>(V);

impl<T: Real, S: Simd, V: SimdFloat<S, Element = T>> Register<T, S> for Vector<V> {
    const LEN: usize = V::LEN;

    #[inline(always)]
    fn zero(simd: S) -> Self {
        Self(V::splat(simd, T::zero()))
    }

    #[inline(always)]
    fn load(simd: S, values: &[T]) -> Self {
        Self(V::from_slice(simd, &values[..V::LEN]))
    }

    #[inline(always)]
    fn store(self, values: &mut [T]) {
        self.0.store_slice(&mut values[..V::LEN]);
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }

    #[inline(always)]
    fn plus_scaled(self, weight: T, values: Self) -> Self {
        Self(values.0.mul_add(V::splat(self.0.token(), weight), self.0))
    }
}

#[derive(Clone, Copy)]
struct Pair<R>(R, R);

impl<T: Real, S: Simd, R: Register<T, S>> Register<T, S> for Pair<R> {
    const LEN: usize = 2 * R::LEN;
    const IS_PAIR: bool = true;

    #[inline(always)]
    fn zero(simd: S) -> Self {
        Self(R::zero(simd), R::zero(simd))
    }

    #[inline(always)]
    fn load(simd: S, values: &[T]) -> Self {
        Self(R::load(simd, values), R::load(simd, &values[R::LEN..]))
    }

    #[inline(always)]
    fn store(self, values: &mut [T]) {
        self.0.store(values);
        self.1.store(&mut values[R::LEN..]);
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0), self.1.plus(other.1))
    }

    #[inline(always)]
    fn plus_scaled(self, weight: T, values: Self) -> Self {
        Self(self.0.plus_scaled(weight, values.0), self.1.plus_scaled(weight, values.1))
    }
}

/// Fewer lanes than any vector has, repeated to fill one.
#[derive(Clone, Copy)]
struct Narrow<V, const N: usize>(Vector<V>);

impl<T: Real, S: Simd, V: SimdFloat<S, Element = T>, const N: usize> Register<T, S>
    for Narrow<V, N>
{
    const LEN: usize = N;

    #[inline(always)]
    fn zero(simd: S) -> Self {
        Self(Vector::zero(simd))
    }

    #[inline(always)]
    fn load(simd: S, values: &[T]) -> Self {
        let values = &values[..N];
        Self(Vector(V::from_fn(simd, |lane| values[lane % N])))
    }

    #[inline(always)]
    fn store(self, values: &mut [T]) {
        values[..N].copy_from_slice(&self.0.0.as_slice()[..N]);
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(self.0.plus(other.0))
    }

    #[inline(always)]
    fn plus_scaled(self, weight: T, values: Self) -> Self {
        Self(self.0.plus_scaled(weight, values.0))
    }
}
