//! Working space that stays with its thread, and so in that core's cache.

use std::cell::RefCell;

use crate::backend::Real;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

thread_local! {
    /// A stack, because uses nest: a thread that waits for a parallel loop takes on other tasks.
    static SPARE: RefCell<Vec<Vec<CacheLine>>> = const { RefCell::new(Vec::new()) };
}

/// Lends `len` values, aligned to a cache line and left as their last user left them.
pub(super) fn with<T: Real, R>(len: usize, work: impl FnOnce(&mut [T]) -> R) -> R {
    let mut lines = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    let needed = (len * size_of::<T>()).div_ceil(size_of::<CacheLine>());
    if lines.len() < needed {
        lines = bytemuck::zeroed_vec(needed);
    }
    let result = work(&mut bytemuck::cast_slice_mut(&mut lines)[..len]);
    SPARE.with_borrow_mut(|spare| spare.push(lines));
    result
}
