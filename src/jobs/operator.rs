//! A scan's projector, for a caller's own algorithms.

use std::sync::Arc;

use ndarray::{Array3, ArrayD, ArrayView3};

use super::engine::{Task, thread_pool};
use super::{AxisOrder, Compute, Feedback, Reuse, reconstruct};
use crate::backend::Backend;
use crate::error::{Error, Result, ensure};
use crate::projector::{Projector, System};

/// A projector on some backend, between arrays that are shaped as in the command's files.
pub struct Operator {
    /// The scanner.
    pub system: System,
    /// The shape of an image.
    pub image_shape: Vec<usize>,
    /// The shape of a scan.
    pub data_shape: Vec<usize>,
    /// Where it runs.
    pub compute: Compute,
    order: AxisOrder,
    projector: Box<dyn AnyProjector>,
    pool: rayon::ThreadPool,
}

trait AnyProjector: Send + Sync {
    fn shapes(&self) -> [[usize; 3]; 2];
    fn apply(&self, array: ArrayView3<f64>, is_forward: bool) -> Result<Array3<f64>>;
}

impl<B: Backend> AnyProjector for Arc<dyn Projector<B>> {
    fn shapes(&self) -> [[usize; 3]; 2] {
        [self.image_shape(), self.data_shape()]
    }

    fn apply(&self, array: ArrayView3<f64>, is_forward: bool) -> Result<Array3<f64>> {
        if is_forward { self.project(array) } else { self.back_project(array) }
    }
}

struct Build<'a>(&'a Reuse, &'a System, usize);

impl Task for Build<'_> {
    type Output = Box<dyn AnyProjector>;

    fn run<B: Backend>(&self, backend: &B) -> Result<Self::Output> {
        Ok(Box::new(self.0.projector(backend, self.1, self.2, 1)?))
    }
}

impl Operator {
    /// The projector that a reconstruction with these options would use.
    pub fn new(options: &reconstruct::Options, feedback: &dyn Feedback) -> Result<Self> {
        let (scan, compute, projector) = options.compute.with_threads(|| {
            let (scan, _) = options.load(feedback)?;
            let reuse = options.caller.reuse.clone().unwrap_or_default();
            // It is taken to be wanted for about as much as a usual run.
            let usual =
                super::solve::Problem::new(&scan.system, scan.measurement(), 50).thread_seconds();
            let engine = reuse.engine(&options.compute, usual, feedback)?;
            let projector = engine.run(&Build(&reuse, &scan.system, scan.slices()))?;
            Ok((scan, engine.describe(), projector))
        })?;
        let (order, (views, slices, _)) =
            (options.geometry.layout.unwrap_or_default(), scan.counts.dim());
        let data_shape = match scan.system {
            System::Matrix(_) => [views, slices][..1 + usize::from(slices > 1)].to_vec(),
            _ => order.restore(scan.counts, scan.image_shape.len() == 3).shape().to_vec(),
        };
        Ok(Self {
            system: scan.system,
            image_shape: scan.image_shape,
            data_shape,
            compute,
            order,
            projector,
            pool: thread_pool(options.compute.threads)?,
        })
    }

    /// `P·image`.
    pub fn forward(&self, image: ArrayD<f64>) -> Result<ArrayD<f64>> {
        ensure!(
            image.shape() == self.image_shape,
            Input,
            "the image has the shape {:?}, not {:?}",
            image.shape(),
            self.image_shape
        );
        let image = image.to_shape(self.projector.shapes()[0]).map_err(Error::input)?;
        let data = self
            .order
            .restore(self.pool.install(|| self.projector.apply(image.view(), true))?, true);
        Ok(data.to_shape(&self.data_shape[..]).map_err(Error::input)?.into_owned())
    }

    /// `Pᵀ·data`.
    pub fn back(&self, data: ArrayD<f64>) -> Result<ArrayD<f64>> {
        ensure!(
            data.shape() == self.data_shape,
            Input,
            "the scan has the shape {:?}, not {:?}",
            data.shape(),
            self.data_shape
        );
        let data = match self.system {
            System::Matrix(_) => {
                data.to_shape(self.projector.shapes()[1]).map_err(Error::input)?.into_owned()
            }
            _ => self.order.standardise(data)?,
        };
        self.pool
            .install(|| self.projector.apply(data.view(), false))?
            .into_shape_with_order(&self.image_shape[..])
            .map_err(Error::input)
    }
}
