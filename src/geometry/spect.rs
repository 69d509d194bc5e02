//! A gamma camera with a parallel-hole collimator.
//!
//! At the angle φ the detector lies in the direction (x, y) = (sin φ, cos φ). A point falls at
//! `s = −x cos φ + y sin φ`, from the depth `radius − x sin φ − y cos φ`. Row r faces slice r.

use super::{FWHM_PER_SIGMA, VoxelGrid};
use crate::error::{Result, ensure};

/// The most bins in a row, and rows in a view.
const MAX_SIDE: usize = 1024;

/// One position of one head.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub struct SpectView {
    /// φ.
    pub angle_deg: f64,
    /// From the axis to the collimator's face, or [`Self::UNKNOWN_RADIUS`].
    pub radius_mm: f64,
    /// Where the axis falls, from the middle of a row.
    pub offset_mm: f64,
}

impl SpectView {
    /// The radius of a scan that gives none. Only the blur needs one.
    pub const UNKNOWN_RADIUS: f64 = f64::INFINITY;

    /// The runs of views that are equal steps apart. Each is one head's rotation, unless the next
    /// begins just where it ends.
    pub fn sweeps(views: &[Self]) -> Vec<std::ops::Range<usize>> {
        let step = |view: usize| views[view].angle_deg - views[view - 1].angle_deg;
        let mut sweeps = Vec::new();
        let mut start = 0;
        while start < views.len() {
            let is_in_step = |&view: &usize| (step(view) - step(start + 1)).abs() < 1e-6;
            let end = start + 1 + (start + 1..views.len()).take_while(is_in_step).count();
            sweeps.push(start..end);
            start = end;
        }
        sweeps
    }
}

/// A Gaussian blur whose variance is `(face + slope·depth)² + intrinsic²`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Blur {
    /// The collimator's σ at its face.
    pub face_mm: f64,
    /// Its growth with depth.
    pub slope: f64,
    /// The detector's own σ.
    pub intrinsic_mm: f64,
}

impl Blur {
    /// From a collimator's holes, and the detector's own FWHM.
    pub fn of_collimator(hole_mm: f64, effective_length_mm: f64, intrinsic_fwhm_mm: f64) -> Self {
        let face_mm = hole_mm / FWHM_PER_SIGMA;
        Self {
            face_mm,
            slope: face_mm / effective_length_mm,
            intrinsic_mm: intrinsic_fwhm_mm / FWHM_PER_SIGMA,
        }
    }

    /// σ at a depth.
    pub fn sigma_mm(&self, depth_mm: f64) -> f64 {
        f64::hypot(self.face_mm + self.slope * depth_mm, self.intrinsic_mm)
    }
}

/// A SPECT scan's geometry.
#[derive(Clone, Debug, PartialEq)]
pub struct SpectCamera {
    /// Of all heads and rotations.
    pub views: Vec<SpectView>,
    /// Along the axis.
    pub rows: usize,
    /// Across it.
    pub bins: usize,
    /// From one row to the next.
    pub row_mm: f64,
    /// From one bin to the next.
    pub bin_mm: f64,
    /// Voxels along each side of the image's slices.
    pub side: usize,
    /// Bins at each end of a row that only pad the frame.
    pub padding: usize,
    /// Rows at the start, and at the end, that do so. The slices that face them are not reconstructed.
    pub padded_rows: [usize; 2],
}

impl SpectCamera {
    /// Frames of `[rows, bins]` with these spacings and no padding, and an image as wide as they are.
    pub fn new(
        views: Vec<SpectView>,
        [rows, bins]: [usize; 2],
        [row_mm, bin_mm]: [f64; 2],
    ) -> Self {
        Self { views, rows, bins, row_mm, bin_mm, side: bins, padding: 0, padded_rows: [0; 2] }
    }

    /// Fails unless a scan of this size is within the limits.
    pub(crate) fn check_size(views: usize, rows: usize, bins: usize) -> Result<()> {
        super::check_views(views)?;
        ensure!(
            [rows, bins].iter().all(|side| (1..=MAX_SIDE).contains(side)),
            Input,
            "frames of {rows} by {bins}: the limit is 1 to {MAX_SIDE} a side"
        );
        Ok(())
    }

    /// Fails unless every size and length is in range.
    pub fn validate(&self) -> Result<()> {
        Self::check_size(self.views.len(), self.rows, self.bins)?;
        ensure!(
            (1..=MAX_SIDE).contains(&self.side),
            Usage,
            "an image {} voxels wide: the limit is {MAX_SIDE}",
            self.side
        );
        ensure!(self.padded_rows.iter().sum::<usize>() < self.rows, Input, "every row is padding");
        let (row_mm, bin_mm, width) = (self.row_mm, self.bin_mm, self.bin_mm * self.bins as f64);
        ensure!(
            (0.01..=100.0).contains(&bin_mm) && (0.1..=10.0).contains(&(row_mm / bin_mm)),
            Input,
            "pixels of {bin_mm} by {row_mm} mm are out of range"
        );
        for &SpectView { angle_deg, radius_mm, offset_mm } in &self.views {
            ensure!(
                angle_deg.abs() < 1e6 && offset_mm.abs() < 0.25 * width,
                Input,
                "an angle or the centre of rotation is out of range"
            );
            ensure!(
                (width / 10.0..=5000.0).contains(&radius_mm)
                    || radius_mm == SpectView::UNKNOWN_RADIUS,
                Input,
                "an orbit radius of {radius_mm} mm does not suit a detector {width:.0} mm wide, and may be in other units: give it in mm with --radius"
            );
        }
        Ok(())
    }

    /// φ for each view.
    pub fn angles_deg(&self) -> Vec<f64> {
        self.views.iter().map(|view| view.angle_deg).collect()
    }

    /// The bin that the axis falls on, on average over the views.
    pub fn centre_bin(&self) -> f64 {
        let offsets_mm: f64 = self.views.iter().map(|view| view.offset_mm).sum();
        0.5 * (self.bins as f64 - 1.0) + offsets_mm / self.views.len() as f64 / self.bin_mm
    }

    /// The image, which has the detector's spacings.
    pub fn grid(&self) -> VoxelGrid {
        VoxelGrid::on_axis(self.rows, self.side, self.bin_mm, self.row_mm)
    }

    /// Voxels farther than this from the axis are not reconstructed. That is where the detector ends,
    /// unless the image was made wider than the frames, for a body that is.
    pub fn reach_mm(&self) -> f64 {
        if self.side > self.bins {
            return 0.5 * self.side as f64 * self.bin_mm;
        }
        (0.5 * self.bins as f64 - self.padding as f64) * self.bin_mm
    }
}
