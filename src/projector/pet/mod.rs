//! The PET projector. One in-plane matrix, with the planes in its lanes, cuts each ray into slabs.
//! Each segment then sums those slabs, shifted along the axis. Weights are lengths in mm.

mod kernels;
mod matrix;

use std::sync::{Mutex, OnceLock};

use super::lanes::CHUNK;
use super::packed::{packed_once, stored_bytes};
use super::subsets::batch_views;
use super::{Layout, Projector};
use crate::backend::{Backend, Combine, Real, lock};
use crate::error::{Result, ensure};
use crate::geometry::{FWHM_PER_SIGMA, PetScanner, VoxelGrid, gaussian_taps};
use crate::memory;
use kernels::{Resolution, Slant, Tubes, Unslant};
use matrix::{ByCells, ByPixels, Plane};

/// A PET scanner and an image. The body is taken to go on beyond the end planes, where the end rings
/// and the blur see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Pet {
    /// The geometry.
    pub scanner: PetScanner,
    /// From [`PetScanner::grid`].
    pub grid: VoxelGrid,
    /// Of a Gaussian that blurs the image before it is projected.
    pub resolution_fwhm_mm: Option<f64>,
}

impl Pet {
    /// Voxels farther than this from the axis are not reconstructed. That is where the bins end,
    /// unless the image was made wider than they are, for a body that is.
    pub fn reach_mm(&self) -> f64 {
        let (seen_mm, pixel_mm) = (self.scanner.reach_mm(), self.grid.voxel_mm.x);
        let half_width_mm = 0.5 * self.grid.shape[2] as f64 * pixel_mm;
        // The default grid is rounded up from the first bin, which may be a bin farther out.
        if half_width_mm <= -self.scanner.edge_mm(0) + 2.0 * pixel_mm {
            return seen_mm;
        }
        half_width_mm.min(self.scanner.radius_mm).max(seen_mm)
    }

    /// About how many non-zeros the in-plane matrix has.
    pub(super) fn entries(&self) -> f64 {
        let (scanner, pixel_mm) = (&self.scanner, self.grid.voxel_mm.x);
        let pixels = (self.grid.shape[2] as f64).min(1.78 * self.reach_mm() / pixel_mm).powi(2);
        scanner.views as f64
            * pixels
            * (1.0 + 0.64 * pixel_mm * scanner.bins as f64 / scanner.reach_mm())
    }
}

/// Some views of a subset. Each direction is packed when it is first used.
struct Batch<B: Backend> {
    tubes: Tubes,
    angles_deg: Vec<f64>,
    packed: [OnceLock<B::Sparse>; 2],
}

pub(super) struct PetProjector<B: Backend> {
    backend: B,
    image: Layout,
    subsets: Vec<Layout>,
    plane: Plane,
    batches: Vec<Vec<Batch<B>>>,
    table: B::Array,
    /// The blur along each axis, with its taps.
    resolution: Vec<(Resolution, B::Array)>,
    /// The cells, and two images.
    workspace: Mutex<[B::Array; 3]>,
}

impl<B: Backend> PetProjector<B> {
    pub fn new(backend: &B, pet: &Pet, subsets: Vec<Vec<usize>>) -> Result<Self> {
        let (scanner, [planes, side, _], voxel_mm) =
            (&pet.scanner, pet.grid.shape, pet.grid.voxel_mm);
        scanner.validate()?;
        let (plane, bins, sinograms) = (Plane::new(pet), scanner.bins, scanner.sinograms());
        let image =
            Layout { lines: (0..side).collect(), positions: side, slices: planes, width: CHUNK };
        let view_cells = bins * plane.slabs * planes.next_multiple_of(CHUNK);
        // Each batch reads or writes the whole image, so a large image wants large batches.
        let room = if B::QUEUES { 24 << 20 } else { (4 * image.values()).clamp(2 << 20, 24 << 20) }
            / view_cells;

        let room = batch_views(&subsets, room);
        let workspace = (room * view_cells + 2 * image.values()) * size_of::<B::Real>();
        memory::require(stored_bytes::<B>(pet.entries()) + workspace as f64, "the system matrix")?;

        let mut table = Vec::new();
        for bin in 0..bins {
            let tilt = scanner.ring_spacing_mm
                / (2.0
                    * (scanner.radius_mm.powi(2) - scanner.position_mm(bin as f64).powi(2)).sqrt());
            table.extend([tilt * plane.thickness * voxel_mm.x / voxel_mm.z, tilt]);
        }
        let mut first = 0;
        for segment in &scanner.segments {
            let strands = segment.positions * segment.stride();
            table.extend([
                first as f64,
                strands as f64,
                segment.stride() as f64,
                0.5 * (planes as f64 - strands as f64),
                segment.obliqueness(),
            ]);
            first += segment.positions;
        }
        let upload = |values: &[f64]| {
            backend.upload(values.iter().map(|&value| B::Real::of(value)).collect())
        };

        let mut resolution = Vec::new();
        for (axis, fwhm) in (0..3).filter_map(|axis| Some(axis).zip(pet.resolution_fwhm_mm)) {
            let sigma = fwhm / FWHM_PER_SIGMA / voxel_mm[2 - axis];
            ensure!(
                (0.0..=CHUNK as f64 / 4.0).contains(&sigma),
                Usage,
                "--psf-fwhm {fwhm} mm is negative, or over 18 voxels"
            );
            let (taps, reach) = (
                gaussian_taps(sigma),
                (2.0 * pet.reach_mm() / voxel_mm.x).powi(2).min(4e9) as usize,
            );
            resolution.push((
                Resolution { axis, radius: taps.len() / 2, side, planes, reach },
                upload(&taps)?,
            ));
        }
        let batch = |(number, views): (usize, &[usize])| Batch {
            tubes: Tubes {
                first_view: number * room,
                views: views.len(),
                room,
                bins,
                slabs: plane.slabs,
                planes,
                sinograms,
                segments: scanner.segments.len(),
            },
            angles_deg: views.iter().map(|&view| scanner.angle_deg(view)).collect(),
            packed: Default::default(),
        };
        Ok(Self {
            backend: backend.clone(),
            batches: subsets
                .iter()
                .map(|views| views.chunks(room).enumerate().map(batch).collect())
                .collect(),
            subsets: subsets
                .into_iter()
                .map(|lines| Layout { lines, positions: bins, slices: sinograms, width: sinograms })
                .collect(),
            table: upload(&table)?,
            workspace: Mutex::new([
                backend.zeros(room * view_cells)?,
                backend.zeros(image.values())?,
                backend.zeros(image.values() * resolution.len().min(1))?,
            ]),
            resolution,
            image,
            plane,
        })
    }

    fn matrix<'a>(&'a self, batch: &'a Batch<B>) -> ByCells<'a> {
        ByCells { plane: &self.plane, angles_deg: &batch.angles_deg, room: batch.tubes.room }
    }

    fn blur(&self, axis: usize, input: &B::Array, output: &mut B::Array) -> Result<()> {
        let (kernel, taps) = &self.resolution[axis];
        self.backend.launch(kernel, self.image.values(), [taps, input], [output])
    }
}

impl<B: Backend> Projector<B> for PetProjector<B> {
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
        let [cells, blurred, between] = &mut *lock(&self.workspace);
        let mut image = image;
        if !self.resolution.is_empty() {
            self.blur(0, image, blurred)?;
            self.blur(1, blurred, between)?;
            self.blur(2, between, blurred)?;
            image = blurred;
        }
        for batch in &self.batches[subset] {
            let matrix = packed_once(&batch.packed[0], || {
                self.backend.pack(&self.matrix(batch), None, CHUNK)
            })?;
            self.backend.multiply(matrix, image, cells)?;
            self.backend.launch(
                &Slant(batch.tubes),
                self.subsets[subset].values(),
                [&self.table, cells],
                [data],
            )?;
        }
        Ok(())
    }

    fn back(&self, subset: usize, data: &B::Array, image: &mut B::Array) -> Result<()> {
        let [cells, part, between] = &mut *lock(&self.workspace);
        for batch in &self.batches[subset] {
            let Tubes { first_view, room, bins, slabs, planes, .. } = batch.tubes;
            self.backend.launch(
                &Unslant(batch.tubes),
                room * bins * slabs * planes.next_multiple_of(CHUNK),
                [&self.table, data],
                [cells],
            )?;
            let matrix = packed_once(&batch.packed[1], || {
                self.backend.pack(&ByPixels(self.matrix(batch)), None, CHUNK)
            })?;
            self.backend.multiply(matrix, cells, if first_view == 0 { image } else { part })?;
            if first_view > 0 {
                self.backend.launch(&Combine::ADD, self.image.values(), [part], [image])?;
            }
        }
        if !self.resolution.is_empty() {
            self.blur(2, image, part)?;
            self.blur(1, part, between)?;
            self.blur(0, between, image)?;
        }
        Ok(())
    }
}
