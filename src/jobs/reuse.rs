//! Keeping a backend and a projector from one job to the next.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::engine::Engine;
use super::{ComputeOptions, Feedback};
use crate::Result;
use crate::backend::{Backend, lock};
use crate::io::Precision;
use crate::projector::{Projector, System};

/// The projectors that are kept. A stack's last chunk often needs a second.
const KEPT: usize = 2;

/// Jobs that share one of these open their device once, and pack a scanner's matrix once.
#[derive(Clone, Default)]
pub struct Reuse(Arc<Shared>);

/// A system, its slices and its subsets.
type Key = (System, usize, usize);

#[derive(Default)]
struct Shared {
    engine: Mutex<Option<(ComputeOptions, Engine)>>,
    projectors: Mutex<Vec<(Key, Box<dyn Any + Send>)>>,
}

impl std::fmt::Debug for Reuse {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("Reuse")
    }
}

impl Reuse {
    pub(super) fn engine(
        &self,
        options: &ComputeOptions,
        thread_seconds: f64,
        feedback: &dyn Feedback,
    ) -> Result<Engine> {
        let mut kept = lock(&self.0.engine);
        if let Some((_, engine)) = kept.as_ref().filter(|(own, _)| own == options) {
            return Ok(engine.clone());
        }
        lock(&self.0.projectors).clear();
        Ok(kept
            .insert((options.clone(), options.open(thread_seconds, Precision::F32, feedback)?))
            .1
            .clone())
    }

    pub(super) fn projector<B: Backend>(
        &self,
        backend: &B,
        system: &System,
        slices: usize,
        subsets: usize,
    ) -> Result<Arc<dyn Projector<B>>> {
        let (key, mut kept) = ((system.clone(), slices, subsets), lock(&self.0.projectors));
        if let Some(projector) = kept
            .iter()
            .filter(|(own, _)| *own == key)
            .find_map(|(_, projector)| projector.downcast_ref())
        {
            return Ok(Arc::clone(projector));
        }
        kept.truncate(KEPT - 1);
        let matrix_bytes = System::MATRIX_BYTES.min(0.5 * backend.memory_limit());
        let projector: Arc<dyn Projector<B>> =
            system.projector_within(backend, slices, subsets, matrix_bytes)?.into();
        kept.insert(0, (key, Box::new(projector.clone())));
        Ok(projector)
    }
}
