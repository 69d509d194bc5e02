//! The SPECT projector: rotate, attenuate, and blur while marching toward the detector.

mod kernels;
mod tables;

use std::sync::Mutex;

use ndarray::Array3;
use rayon::prelude::*;

use super::lanes::CHUNK;
use super::subsets::batch_views;
use super::{Layout, Projector};
use crate::backend::{Backend, Combine, lock};
use crate::error::{Result, ensure};
use crate::geometry::{Blur, SpectCamera};
use crate::memory;
use kernels::{Approach, Frames, March, Recede, Reframe, Shape, Unrotate};
use tables::Rotation;

/// The most levels of blur, which is a σ of 28 bins.
const MAX_LEVELS: usize = 4000;

/// A gamma camera, and what lies between it and the activity. The body is taken to go on beyond each
/// end of the image as it is in the end slice.
#[derive(Clone, Debug, PartialEq)]
pub struct Spect {
    /// The geometry.
    pub camera: SpectCamera,
    /// The collimator's blur.
    pub blur: Option<Blur>,
    /// μ on the camera's grid, as `[slice, row, column]`.
    pub attenuation_per_cm: Option<Array3<f64>>,
}

/// Some views of a subset, which are marched together.
struct Batch<B: Backend> {
    first_view: usize,
    views: usize,
    index: B::Array,
    entries: B::Array,
    spots: B::Array,
    /// The attenuation of each whole ray, as a sheet.
    paths: B::Array,
}

struct Workspace<B: Backend> {
    sheets: [B::Array; 2],
    path: B::Array,
    cells: B::Array,
}

pub(super) struct SpectProjector<B: Backend> {
    backend: B,
    image: Layout,
    subsets: Vec<Layout>,
    batches: Vec<Vec<Batch<B>>>,
    shape: Shape,
    /// The variances between each level and the one before, across bins and across rows.
    blurs: Vec<[f64; 2]>,
    attenuation: Option<B::Array>,
    /// An empty sheet.
    zeros: B::Array,
    workspace: Mutex<Workspace<B>>,
}

impl<B: Backend> SpectProjector<B> {
    pub fn new(backend: &B, spect: &Spect, subsets: Vec<Vec<usize>>) -> Result<Self> {
        let camera = &spect.camera;
        camera.validate()?;
        ensure!(
            spect.blur.is_none() || camera.views.iter().all(|view| view.radius_mm.is_finite()),
            Input,
            "it gives no orbit radius, on which the blur depends: add --radius MM"
        );
        let (rotation, slices, width) =
            (Rotation::new(spect), camera.rows, camera.rows.next_multiple_of(CHUNK));
        let planes = rotation.planes();
        let levels =
            1 + camera.views.iter().map(|view| rotation.level(view, planes - 1)).max().unwrap_or(0);
        ensure!(
            levels <= MAX_LEVELS,
            Usage,
            "the blur grows to a σ of over 28 bins: its slope is in mm for each mm of depth, such as 0.016"
        );
        let variances = [1.0, (camera.bin_mm / camera.row_mm).powi(2)]
            .map(|scale| scale * rotation.level_variance);
        // Rows share no voxels, so nothing makes up for their rounding but half a level at the detector.
        let blurs = (0..=levels).map(|level| match level {
            _ if level == 0 || level == levels => [0.0; 2],
            1 => [0.0, 0.5 * variances[1]],
            _ => variances,
        });
        let [across, along] = variances.map(|variance| (variance * (levels - 1) as f64).sqrt());
        let line_margin = (1.2 * across) as usize + 2;
        // This margin holds the body beyond the bed, so it is the wider. The image starts on a whole
        // vector, and any padding of it is margin too.
        let margin = ((2.0 * along) as usize + 2).next_multiple_of(8);
        let (lines, lanes) = (
            camera.bins + 2 * line_margin + 1,
            margin + (slices + margin).next_multiple_of(8).max(width + 8),
        );

        // On a CPU, a batch's cells should stay in the cache. Their indices must be exact in f32.
        let room =
            (if B::QUEUES { 1 << 24 } else { 1 << 22 } / lanes).min(1 << 20) / (lines * planes);

        let views = batch_views(&subsets, room);
        let shape = Shape {
            views,
            lines,
            lanes,
            line_margin,
            margin,
            planes,
            levels,
            live: [camera.padded_rows[0], slices - camera.padded_rows[1]],
            width,
        };
        let ray_values = (15 * planes + lanes) as f64 * lines.max(camera.side) as f64;
        let table_values = camera.views.len() as f64 * ray_values;
        memory::require(
            (table_values + (shape.sheet() * planes) as f64) * size_of::<B::Real>() as f64,
            "the projector",
        )?;

        let batch = |(number, views): (usize, &[usize])| -> Result<Batch<B>> {
            let tables = rotation.tables(&shape, views);
            Ok(Batch {
                first_view: number * shape.views,
                views: views.len(),
                index: backend.upload(tables.index)?,
                entries: backend.upload(tables.entries)?,
                spots: backend.upload(tables.spots)?,
                paths: backend.zeros(shape.sheet())?,
            })
        };
        let batches = subsets
            .par_iter()
            .map(|subset| subset.par_chunks(views).enumerate().map(batch).collect())
            .collect::<Result<Vec<Vec<_>>>>()?;
        let layout = |lines| Layout { lines, positions: camera.bins, slices, width };
        let image = Layout { positions: camera.side, ..layout((0..camera.side).collect()) };
        let attenuation = spect.attenuation_per_cm.as_ref().map(|map| {
            ensure!(
                map.shape() == camera.grid().shape,
                Input,
                "the attenuation map is not on the image's grid"
            );
            backend.upload(image.arrange_image(map.view(), 0.1 * camera.bin_mm))
        });
        let sheet = || backend.zeros(shape.sheet());
        let mut projector = Self {
            backend: backend.clone(),
            attenuation: attenuation.transpose()?,
            image,
            subsets: subsets.into_iter().map(layout).collect(),
            batches: Vec::new(),
            shape,
            blurs: blurs.collect(),
            zeros: sheet()?,
            workspace: Mutex::new(Workspace {
                sheets: [sheet()?, sheet()?],
                path: sheet()?,
                cells: backend.zeros(shape.sheet() * planes)?,
            }),
        };
        projector.batches = projector.with_paths(batches)?;
        Ok(projector)
    }

    /// Marching toward the detector needs each ray's whole attenuation first. Marching away finds it.
    fn with_paths(&self, mut batches: Vec<Vec<Batch<B>>>) -> Result<Vec<Vec<Batch<B>>>> {
        let work = &mut *lock(&self.workspace);
        for batch in batches.iter_mut().flatten().filter(|_| self.attenuation.is_some()) {
            self.recede(batch, work)?;
            self.backend.launch(
                &Combine::COPY,
                self.shape.sheet(),
                [&work.path],
                [&mut batch.paths],
            )?;
        }
        Ok(batches)
    }

    fn march(&self, level: usize, variances: [f64; 2]) -> March {
        March { shape: self.shape, level, attenuates: self.attenuation.is_some(), variances }
    }

    /// Fills the cells from the first sheet.
    fn recede(
        &self,
        batch: &Batch<B>,
        Workspace { sheets, path, cells }: &mut Workspace<B>,
    ) -> Result<()> {
        self.backend.launch(&Combine::COPY, self.shape.sheet(), [&self.zeros], [path])?;
        let [before, sheet] = sheets;
        for level in 0..self.shape.levels {
            let inputs = [
                &*before,
                &batch.index,
                &batch.entries,
                self.attenuation.as_ref().unwrap_or(&self.zeros),
            ];
            self.backend.launch(
                &Recede(self.march(level, self.blurs[level])),
                self.shape.sheet(),
                inputs,
                [sheet, path, cells],
            )?;
            std::mem::swap(before, sheet);
        }
        Ok(())
    }

    /// From a subset's data to a sheet.
    fn reframe(&self, batch: &Batch<B>) -> Reframe {
        let (Shape { lines, lanes, line_margin, margin, width, .. }, bins) =
            (self.shape, self.subsets[0].positions);
        Reframe {
            size: [batch.views, bins, self.image.slices],
            from: Frames {
                first_view: batch.first_view,
                lines: bins,
                lanes: width,
                line_margin: 0,
                lane_margin: 0,
            },
            to: Frames { first_view: 0, lines, lanes, line_margin, lane_margin: margin },
        }
    }
}

impl<B: Backend> Projector<B> for SpectProjector<B> {
    fn backend(&self) -> &B {
        &self.backend
    }

    fn image_layout(&self) -> &Layout {
        &self.image
    }

    fn subsets(&self) -> &[Layout] {
        &self.subsets
    }

    fn forward(&self, subset: usize, image: &B::Array, data: &mut B::Array) -> Result<()> {
        let Workspace { sheets: [before, sheet], path, .. } = &mut *lock(&self.workspace);
        for batch in &self.batches[subset] {
            self.backend.launch(&Combine::COPY, self.shape.sheet(), [&batch.paths], [path])?;
            for level in (0..self.shape.levels).rev() {
                let beyond = if level + 1 == self.shape.levels { &self.zeros } else { &*before };
                let inputs = [
                    beyond,
                    &batch.index,
                    &batch.entries,
                    self.attenuation.as_ref().unwrap_or(&self.zeros),
                    image,
                ];
                self.backend.launch(
                    &Approach(self.march(level, self.blurs[level + 1])),
                    self.shape.sheet(),
                    inputs,
                    [sheet, path],
                )?;
                std::mem::swap(before, sheet);
            }
            let Reframe { size, from, to } = self.reframe(batch);
            self.backend.launch(
                &Reframe { size, from: to, to: from },
                self.subsets[subset].values(),
                [before],
                [data],
            )?;
        }
        Ok(())
    }

    fn back(&self, subset: usize, data: &B::Array, image: &mut B::Array) -> Result<()> {
        let work = &mut *lock(&self.workspace);
        for batch in &self.batches[subset] {
            self.backend.launch(
                &self.reframe(batch),
                self.shape.sheet(),
                [data],
                [&mut work.sheets[0]],
            )?;
            self.recede(batch, work)?;
            let unrotate = Unrotate { shape: self.shape, keeps: batch.first_view > 0 };
            self.backend.launch(
                &unrotate,
                self.image.values(),
                [&work.cells, &batch.spots],
                [image],
            )?;
        }
        Ok(())
    }
}
