//! The projector of any system that is one sparse matrix for each subset.

use std::sync::OnceLock;

use super::{Layout, Projector};
use crate::Result;
use crate::backend::{Backend, Direction, Folding, MAX_LANES, RowBlocks, Shadows};

pub(super) enum Matrix<'a> {
    Stored(Box<dyn RowBlocks + 'a>, Option<Folding>),
    Computed(&'a Shadows, Folding),
}

/// One subset's matrix, ready to be packed in either direction.
pub(super) trait Source: Send + Sync {
    fn matrix(&self, direction: Direction) -> Matrix<'_>;
}

/// How a system will be stored.
pub(super) struct Plan {
    /// Slices that are interleaved.
    pub width: usize,
    pub symmetries: usize,
    pub subsets: Vec<Box<dyn Source>>,
}

/// The best width for `slices` when `copies` symmetries take lanes too, and the relative cost of
/// one stored entry at that width.
pub(super) fn best_width(slices: usize, copies: usize) -> (usize, f64) {
    let widths = (0..).map(|power| 1 << power).take_while(|width| width * copies <= MAX_LANES);
    // Fetching an entry costs about as much as applying it to 16 lanes.
    let cost =
        |width: usize| slices.div_ceil(width) as f64 * (1.0 + (width * copies) as f64 / 16.0);
    widths
        .map(|width| (width, cost(width)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .expect("width 1 always fits")
}

/// About what a matrix of so many entries takes, packed in both directions.
pub(super) fn stored_bytes<B: Backend>(entries: f64) -> f64 {
    // An index takes four bytes on a GPU. On a CPU it takes two, and padding a little more.
    2.0 * entries * (size_of::<B::Real>() as f64 + if B::QUEUES { 4.0 } else { 3.0 })
}

pub(super) struct PackedProjector<B: Backend> {
    backend: B,
    plan: Plan,
    image: Layout,
    subsets: Vec<Layout>,
    packed: Vec<[OnceLock<B::Sparse>; 2]>,
}

impl<B: Backend> PackedProjector<B> {
    pub fn new(backend: &B, plan: Plan, image: Layout, subsets: Vec<Layout>) -> Self {
        let packed = subsets.iter().map(|_| Default::default()).collect();
        Self { backend: backend.clone(), plan, image, subsets, packed }
    }

    fn matrix(&self, subset: usize, direction: Direction) -> Result<&B::Sparse> {
        packed_once(&self.packed[subset][direction as usize], || {
            let (backend, width) = (&self.backend, self.plan.width);
            match self.plan.subsets[subset].matrix(direction) {
                Matrix::Stored(rows, folding) => backend.pack(&*rows, folding, width),
                Matrix::Computed(shadows, folding) => {
                    backend.cast(shadows, direction, folding, width)
                }
            }
        })
    }
}

/// Packs outside the lock: packing is parallel, and a waiting thread may take on a task that needs it.
pub(super) fn packed_once<M>(slot: &OnceLock<M>, pack: impl FnOnce() -> Result<M>) -> Result<&M> {
    slot.get().map_or_else(|| pack().map(|matrix| slot.get_or_init(|| matrix)), Ok)
}

impl<B: Backend> Projector<B> for PackedProjector<B> {
    fn backend(&self) -> &B {
        &self.backend
    }

    fn image_layout(&self) -> &Layout {
        &self.image
    }

    fn subsets(&self) -> &[Layout] {
        &self.subsets
    }

    fn has_independent_slices(&self) -> bool {
        true
    }

    fn symmetries(&self) -> usize {
        self.plan.symmetries
    }

    fn forward(&self, subset: usize, image: &B::Array, data: &mut B::Array) -> Result<()> {
        self.backend.multiply(self.matrix(subset, Direction::Forward)?, image, data)
    }

    fn back(&self, subset: usize, data: &B::Array, image: &mut B::Array) -> Result<()> {
        self.backend.multiply(self.matrix(subset, Direction::Back)?, data, image)
    }
}
