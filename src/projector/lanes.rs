//! The axial positions that a volume's kernels work on at once.

use crate::backend::{MAX_LANES, Real};

/// A few vector registers' worth.
pub(super) const CHUNK: usize = MAX_LANES;

pub(super) type Chunk<T> = [T; CHUNK];

#[inline(always)]
pub(super) fn chunk_at<T>(values: &[T], first: usize) -> &Chunk<T> {
    values[first..].first_chunk().expect("a whole chunk")
}

/// `sums += weight · values`.
#[inline(always)]
pub(super) fn add_scaled<T: Real>(sums: &mut Chunk<T>, weight: T, values: &Chunk<T>) {
    for lane in 0..CHUNK {
        sums[lane] += weight * values[lane];
    }
}

/// An index that is kept in a device's array of reals, where it is exact below 2²⁴.
#[inline(always)]
pub(super) fn whole<T: Real>(value: T) -> usize {
    value.wide() as u32 as usize
}
