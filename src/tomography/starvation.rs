//! How much harm ordered subsets have done to a sparse scan.
//!
//! A voxel that meets no count in one subset becomes 0, and no later update can move it. That is right
//! for the air around a small source, and wrong for a body with few counts.

use ndarray::ArrayView3;

use super::Reconstruction;
use crate::Result;
use crate::backend::{Backend, Real};

impl<B: Backend> Reconstruction<'_, B> {
    /// The share of the body that a first pass from `start` has zeroed for good, if it is over `limit`.
    ///
    /// The body is taken to be the voxels that the whole scan would now raise, each weighted by the
    /// counts on its rays. Counts whose rays have nothing left on them are lost too.
    pub(crate) fn starved_share(
        &mut self,
        start: Option<ArrayView3<f64>>,
        limit: f64,
    ) -> Result<Option<f64>> {
        let model = self.estimate.model;
        let backend = model.backend();
        let read = |array: &B::Array| -> Result<Vec<f64>> {
            Ok(backend.read(array)?.into_iter().map(Real::wide).collect())
        };
        let (image, sensitivity) = (read(&self.estimate.image)?, read(&model.sensitivity)?);
        let start: Option<Vec<f64>> =
            start.map(|start| model.projector.image_layout().arrange_image(start, 1.0));
        let could_live = |voxel: usize| {
            sensitivity[voxel] > 0.0 && start.as_ref().is_none_or(|start| start[voxel] > 0.0)
        };
        if !(0..image.len()).any(|voxel| image[voxel] == 0.0 && could_live(voxel)) {
            return Ok(None);
        }

        let mut weights = vec![0.0; image.len()];
        let mut part = model.image_array()?;
        for (subset, data) in model.data.iter().enumerate() {
            model.projector.back(subset, &data.counts, &mut part)?;
            weights.iter_mut().zip(read(&part)?).for_each(|(weight, part)| *weight += part);
        }
        let zeroed_share = |is_body: &dyn Fn(usize) -> bool| {
            let body = (0..image.len()).filter(|&voxel| could_live(voxel) && is_body(voxel));
            let zeroed: f64 =
                body.clone().filter(|&voxel| image[voxel] == 0.0).map(|voxel| weights[voxel]).sum();
            zeroed.over(body.map(|voxel| weights[voxel]).sum())
        };
        // Usually the zeros lie where there are no counts at all, which spares two more projections.
        if zeroed_share(&|_| true) < 0.5 * limit {
            return Ok(None);
        }
        self.estimate.expect()?;
        let back = read(&self.estimate.back)?;
        let unexplained = self.fit()?.unexplained.over(model.counts());
        let share = zeroed_share(&|voxel| back[voxel] > sensitivity[voxel]).max(unexplained);
        Ok((share > limit).then_some(share))
    }
}
