//! From a geometry to a linear operator: forward and back projection, for each subset of views.

mod lanes;
mod layout;
mod matrix;
mod packed;
mod parallel;
mod pet;
mod spect;
mod subsets;

use std::sync::Arc;

use ndarray::{Array3, ArrayView3};

pub use layout::Layout;
pub use matrix::UserMatrix;
pub use pet::Pet;
pub use spect::Spect;

use crate::backend::Backend;
use crate::error::{Result, ensure};
use crate::geometry::ParallelBeam;
use packed::PackedProjector;

/// A system matrix P on a backend. Back projection is the exact transpose of forward projection.
pub trait Projector<B: Backend>: Send + Sync {
    /// Where it runs.
    fn backend(&self) -> &B;

    /// The arrangement of an image.
    fn image_layout(&self) -> &Layout;

    /// The arrangement of each subset's data. Its `lines` are the subset's views.
    fn subsets(&self) -> &[Layout];

    /// How many symmetries of the scan share each weight.
    fn symmetries(&self) -> usize {
        1
    }

    /// Whether each slice of the data comes from that slice of the image alone.
    fn has_independent_slices(&self) -> bool {
        false
    }

    /// `data = P·image`, for one subset.
    fn forward(&self, subset: usize, image: &B::Array, data: &mut B::Array) -> Result<()>;

    /// `image = Pᵀ·data`, for one subset.
    fn back(&self, subset: usize, data: &B::Array, image: &mut B::Array) -> Result<()>;
}

impl<B: Backend> dyn Projector<B> + '_ {
    /// `[slice, row, column]`.
    pub fn image_shape(&self) -> [usize; 3] {
        let layout = self.image_layout();
        [layout.slices, layout.lines.len(), layout.positions]
    }

    /// `[view, slice, bin]`.
    pub fn data_shape(&self) -> [usize; 3] {
        let subsets = self.subsets();
        [
            subsets.iter().map(|subset| subset.lines.len()).sum(),
            subsets[0].slices,
            subsets[0].positions,
        ]
    }

    /// Projects an image that is on the host into every view.
    pub fn project(&self, image: ArrayView3<f64>) -> Result<Array3<f64>> {
        let (backend, shape) = (self.backend(), self.image_shape());
        ensure!(image.shape() == shape, Input, "the image is {:?}, not {shape:?}", image.shape());
        let image = backend.upload(self.image_layout().arrange_image(image, 1.0))?;
        let mut sinogram = Array3::zeros(self.data_shape());
        for (subset, layout) in self.subsets().iter().enumerate() {
            let mut data = backend.zeros(layout.values())?;
            self.forward(subset, &image, &mut data)?;
            layout.restore(&backend.read(&data)?, 1.0, sinogram.view_mut());
        }
        Ok(sinogram)
    }

    /// The transpose of [`Self::project`].
    pub fn back_project(&self, sinogram: ArrayView3<f64>) -> Result<Array3<f64>> {
        let (backend, shape) = (self.backend(), self.data_shape());
        ensure!(
            sinogram.shape() == shape,
            Input,
            "the sinogram is {:?}, not {shape:?}",
            sinogram.shape()
        );
        let mut sum = Array3::zeros(self.image_shape());
        let mut image = backend.zeros(self.image_layout().values())?;
        for (subset, layout) in self.subsets().iter().enumerate() {
            let data = backend.upload(layout.arrange(|bin| sinogram[bin]))?;
            self.back(subset, &data, &mut image)?;
            sum += &self.image_layout().restore_image(&backend.read(&image)?, 1.0);
        }
        Ok(sum)
    }
}

/// A scanner, before any backend is chosen.
#[derive(Clone, Debug, PartialEq)]
pub enum System {
    /// Parallel rays, the same in every slice.
    Parallel(ParallelBeam),
    /// A user's own matrix. Each row is a view of one bin, and each frame a slice.
    Matrix(Arc<UserMatrix>),
    /// A gamma camera. Each row of its frames is a slice of the data.
    Spect(Arc<Spect>),
    /// A PET scanner. Each sinogram is a slice of the data.
    Pet(Arc<Pet>),
}

impl System {
    /// `[row, column]` of one slice.
    pub fn image_shape(&self) -> [usize; 2] {
        match self {
            Self::Parallel(beam) => [beam.grid.rows, beam.grid.columns],
            Self::Matrix(matrix) => matrix.image_shape(),
            Self::Spect(spect) => [spect.camera.side; 2],
            Self::Pet(pet) => [pet.grid.shape[2]; 2],
        }
    }

    /// The slices of the image, for data with so many.
    pub(crate) fn image_slices(&self, data_slices: usize) -> usize {
        if let Self::Pet(pet) = self { pet.grid.shape[0] } else { data_slices }
    }

    /// For SPECT and PET, how far from the axis voxels are reconstructed.
    pub fn reach_mm(&self) -> Option<f64> {
        match self {
            Self::Spect(spect) => Some(spect.camera.reach_mm()),
            Self::Pet(pet) => Some(pet.reach_mm()),
            Self::Parallel(_) | Self::Matrix(_) => None,
        }
    }

    /// `[view, bin]` of one slice.
    pub fn data_shape(&self) -> [usize; 2] {
        match self {
            Self::Parallel(beam) => [beam.angles_deg.len(), beam.bins],
            Self::Matrix(matrix) => [matrix.rows().rows(), 1],
            Self::Spect(spect) => [spect.camera.views.len(), spect.camera.bins],
            Self::Pet(pet) => [pet.scanner.views, pet.scanner.bins],
        }
    }

    /// About how many multiply-adds project one slice of the data, with no symmetry.
    pub fn entries(&self) -> f64 {
        match self {
            Self::Parallel(beam) => parallel::entries(beam),
            Self::Matrix(matrix) => matrix.rows().nnz() as f64,
            Self::Spect(spect) => {
                8.0 * spect.camera.views.len() as f64 * (spect.camera.side as f64).powi(2)
            }
            Self::Pet(pet) => 0.5 * pet.entries(),
        }
    }

    /// The views of each of `count` subsets, in the order that they are visited.
    ///
    /// Views that a symmetry relates stay together if there are enough such orbits to share out.
    pub fn subsets(&self, count: usize) -> Result<Vec<Vec<usize>>> {
        let views = self.data_shape()[0];
        ensure!(
            (1..=views).contains(&count),
            Usage,
            "--subsets must be from 1 to its {views} views"
        );
        Ok(match self {
            Self::Parallel(beam) => parallel::subsets(beam, count),
            Self::Spect(spect) => {
                // By angle, whichever head took them.
                let mut order = Vec::from_iter(0..views);
                order.sort_by(|&a, &b| {
                    let [a, b] = [a, b]
                        .map(|view| (spect.camera.views[view].angle_deg + 1e-6).rem_euclid(360.0));
                    a.total_cmp(&b)
                });
                subsets::deal(order.into_iter().map(Some), count)
            }
            Self::Matrix(_) | Self::Pet(_) => subsets::deal((0..views).map(Some), count),
        })
    }

    /// The projector for data of `slices`, which SPECT and PET fix for themselves. Each direction is packed when it is first used.
    pub fn projector<B: Backend>(
        &self,
        backend: &B,
        slices: usize,
    ) -> Result<Box<dyn Projector<B>>> {
        self.projector_with_subsets(backend, slices, 1)
    }

    /// As [`Self::projector`], split into [`Self::subsets`].
    pub fn projector_with_subsets<B: Backend>(
        &self,
        backend: &B,
        slices: usize,
        subsets: usize,
    ) -> Result<Box<dyn Projector<B>>> {
        self.projector_within(backend, slices, subsets, Self::MATRIX_BYTES)
    }

    /// The most that a parallel beam's matrix is given by default. Past it, storing gains little.
    pub const MATRIX_BYTES: f64 = 1e9;

    /// As [`Self::projector_with_subsets`]. A parallel beam's matrix is stored only if it takes at
    /// most `matrix_bytes`, and is otherwise computed at each use.
    pub fn projector_within<B: Backend>(
        &self,
        backend: &B,
        slices: usize,
        subsets: usize,
        matrix_bytes: f64,
    ) -> Result<Box<dyn Projector<B>>> {
        ensure!(slices > 0, Input, "the stack has no slices");
        let mut subsets = self.subsets(subsets)?;
        let plan = match self {
            Self::Parallel(beam) => parallel::plan::<B>(beam, &mut subsets, slices, matrix_bytes)?,
            Self::Matrix(matrix) => matrix::plan::<B>(matrix, &subsets, slices)?,
            Self::Spect(spect) => {
                return Ok(Box::new(spect::SpectProjector::new(backend, spect, subsets)?));
            }
            Self::Pet(pet) => return Ok(Box::new(pet::PetProjector::new(backend, pet, subsets)?)),
        };
        let ([rows, columns], [_, bins]) = (self.image_shape(), self.data_shape());
        let width = plan.width;
        let layout = |lines, positions| Layout { lines, positions, slices, width };
        let subsets = subsets.into_iter().map(|views| layout(views, bins)).collect();
        Ok(Box::new(PackedProjector::new(
            backend,
            plan,
            layout((0..rows).collect(), columns),
            subsets,
        )))
    }

    /// One slice's whole matrix: a row for each `[view, bin]`, a column for each `[row, column]`.
    pub fn to_matrix(&self) -> Result<sprs::CsMatI<f64, u32, usize>> {
        match self {
            Self::Parallel(beam) => parallel::unfolded(beam),
            Self::Matrix(matrix) => Ok(matrix.rows().clone()),
            Self::Spect(_) | Self::Pet(_) => {
                Err(crate::Error::Usage("SPECT and PET have no matrix for one slice".into()))
            }
        }
    }
}
