//! Device arrays, packed sparse matrices, and launching kernels.
//!
//! Everything above this module is written once, against [`Backend`].

mod combine;
mod cpu;
mod folding;
mod gpu;
mod kernel;
mod real;
mod shadows;
mod sparse;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use combine::Combine;
pub use cpu::Cpu;
pub use folding::{Folding, Gather, Runs, Table};
pub(crate) use folding::{Line, Run, Stride};
pub use gpu::{Adapter, AdapterKind, Gpu, GpuOptions};
pub use kernel::{Kernel, Totals, Word};
pub(crate) use kernel::{largest, sum_terms};
pub use real::Real;
pub(crate) use shadows::{CORNERS, Fan};
pub use shadows::{Direction, Shadows};
pub use sparse::{Entry, MAX_LANES, RowBlocks};

use crate::Result;

/// Nothing that this crate keeps behind a lock can be left half-changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Somewhere to keep arrays and run kernels. Clones share one device.
pub trait Backend: Clone + Send + Sync + 'static {
    /// The type that arithmetic is done in.
    type Real: Real;
    /// A flat array of [`Self::Real`] on the device.
    type Array: Send + Sync;
    /// A sparse matrix in the device's own packing.
    type Sparse: Send + Sync;

    /// Whether work is queued, so that many iterations should be issued before a [`Self::wait`].
    const QUEUES: bool;

    /// The bytes that this backend was told not to exceed.
    fn memory_limit(&self) -> f64 {
        f64::INFINITY
    }

    /// An array of `len` zeros.
    fn zeros(&self, len: usize) -> Result<Self::Array>;

    /// Moves values to the device.
    fn upload(&self, values: Vec<Self::Real>) -> Result<Self::Array>;

    /// Copies an array back, once all work issued so far is done.
    fn read(&self, array: &Self::Array) -> Result<Vec<Self::Real>>;

    /// Packs a matrix that will act on `width` interleaved slices at a time.
    ///
    /// `width`, times the copies of `folding`, is a power of two of at most [`MAX_LANES`].
    fn pack(
        &self,
        matrix: &dyn RowBlocks,
        folding: Option<Folding>,
        width: usize,
    ) -> Result<Self::Sparse>;

    /// As [`Self::pack`], for a matrix whose entries are computed at each use and never stored.
    fn cast(
        &self,
        shadows: &Shadows,
        direction: Direction,
        folding: Folding,
        width: usize,
    ) -> Result<Self::Sparse>;

    /// `output = matrix · input`, for each group of slices in the two arrays.
    fn multiply(
        &self,
        matrix: &Self::Sparse,
        input: &Self::Array,
        output: &mut Self::Array,
    ) -> Result<()>;

    /// Runs `kernel` on `items` items. Each item owns an equal, contiguous share of every output.
    fn launch<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&Self::Array; IN],
        outputs: [&mut Self::Array; OUT],
    ) -> Result<()>;

    /// As [`Self::launch`], and stores the kernel's [`Totals`] in an array, from an index on.
    fn reduce<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&Self::Array; IN],
        outputs: [&mut Self::Array; OUT],
        into: (&mut Self::Array, usize),
    ) -> Result<()>;

    /// Returns when all work issued so far is done.
    fn wait(&self) -> Result<()>;

    /// As [`Self::reduce`], but waits for the totals and returns them.
    fn totals<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&Self::Array; IN],
        outputs: [&mut Self::Array; OUT],
    ) -> Result<Vec<f64>> {
        let mut totals = self.zeros(kernel.totals().count())?;
        self.reduce(kernel, items, inputs, outputs, (&mut totals, 0))?;
        Ok(self.read(&totals)?.into_iter().map(Real::wide).collect())
    }
}
