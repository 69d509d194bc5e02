//! A cylindrical PET scanner and its sinograms, as STIR defines them.
//!
//! A bin is a tube about the line `x cos φ + y sin φ = s`. Along it, with `u = −x sin φ + y cos φ`,
//! z rises by `ring difference · ring spacing / (2·√(R² − s²))` for each unit of u.

use std::f64::consts::PI;

use super::VoxelGrid;
use crate::error::{Result, ensure};

/// The most bins, views, rings or pixels along a side.
const MAX_SIDE: usize = 2048;

/// The sinograms of one range of ring differences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Segment {
    /// The lowest and the highest.
    pub ring_differences: [i32; 2],
    /// Axial positions, centred on the scanner.
    pub positions: usize,
}

impl Segment {
    /// The mean ring difference.
    pub fn obliqueness(&self) -> f64 {
        0.5 * f64::from(self.ring_differences[0] + self.ring_differences[1])
    }

    /// Image planes from one position to the next, which is also the height of a tube.
    pub fn stride(&self) -> usize {
        1 + usize::from(self.ring_differences[0] == self.ring_differences[1])
    }
}

/// A PET scan's geometry.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct PetScanner {
    /// Rings of detectors.
    pub rings: usize,
    /// In each ring.
    pub detectors: usize,
    /// R: the rings' inner radius, plus the depth of interaction.
    pub radius_mm: f64,
    /// From one ring to the next.
    pub ring_spacing_mm: f64,
    /// The angle of the first view, before any mashing.
    pub view_offset_deg: f64,
    /// Over half a turn.
    pub views: usize,
    /// In each view.
    pub bins: usize,
    /// The width of every bin, if the data are arc-corrected.
    pub arc_corrected_bin_mm: Option<f64>,
    /// The side of a pixel, unless another is chosen.
    pub default_bin_mm: f64,
    /// In rising order.
    pub segments: Vec<Segment>,
}

impl PetScanner {
    /// Fails unless the sizes are within their limits and agree with each other.
    pub fn validate(&self) -> Result<()> {
        for (name, size) in [
            ("rings", self.rings),
            ("views", self.views),
            ("bins", self.bins),
            ("segments", self.segments.len()),
        ] {
            ensure!(
                (1..=MAX_SIDE).contains(&size),
                Input,
                "{size} {name}: the limit is 1 to {MAX_SIDE}"
            );
        }
        let lengths = [
            self.radius_mm,
            self.ring_spacing_mm,
            self.default_bin_mm,
            self.arc_corrected_bin_mm.unwrap_or(1.0),
        ];
        ensure!(
            lengths.iter().all(|length| (0.01..1e4).contains(length))
                && self.view_offset_deg.abs() < 1e4,
            Input,
            "the scanner's radius, ring spacing, bin size or view offset is out of range"
        );
        let fits = self.arc_corrected_bin_mm.is_some() || self.bins + 1 < self.detectors;
        ensure!(
            fits && -self.edge_mm(0) < self.radius_mm,
            Input,
            "its {} bins are wider than the ring of {} detectors",
            self.bins,
            self.detectors
        );
        for segment @ &Segment { ring_differences: [low, high], positions } in &self.segments {
            let is_possible =
                low <= high && low.unsigned_abs().max(high.unsigned_abs()) < self.rings as u32;
            ensure!(
                is_possible && (1..=2 * self.rings / segment.stride()).contains(&positions),
                Input,
                "{} rings cannot give {positions} axial positions with ring differences {low} to {high}",
                self.rings
            );
        }
        ensure!(
            self.segments
                .array_windows()
                .all(|[lower, upper]| lower.ring_differences[1] < upper.ring_differences[0]),
            Input,
            "its segments' ring differences overlap"
        );
        Ok(())
    }

    /// The sinograms of all segments.
    pub fn sinograms(&self) -> usize {
        self.segments.iter().map(|segment| segment.positions).sum()
    }

    /// For each sinogram, its segment, and its middle's distance along the axis from the scanner's, in
    /// planes.
    pub(crate) fn sinogram_places(&self) -> impl Iterator<Item = (&Segment, f64)> {
        self.segments.iter().flat_map(|segment| {
            let middle = 0.5 * (segment.positions as f64 - 1.0);
            let place = move |position| (position as f64 - middle) * segment.stride() as f64;
            (0..segment.positions).map(move |position| (segment, place(position)))
        })
    }

    /// How many pairs of rings are summed in each sinogram. With a span of 1 that is always 1.
    pub fn ring_pairs(&self) -> Vec<usize> {
        let last = self.rings as i32 - 1;
        let pairs = |(segment, place): (&Segment, f64)| {
            // A pair's plane is the sum of its rings, which has the parity of their difference.
            let sum = last + place.round() as i32;
            let [low, high] = segment.ring_differences;
            let exists = |difference: &i32| {
                (sum + difference) % 2 == 0 && difference.abs() <= sum.min(2 * last - sum)
            };
            (low..=high).filter(exists).count().max(1)
        };
        self.sinogram_places().map(pairs).collect()
    }

    /// φ. A mashed view lies midway between those that it sums.
    pub fn angle_deg(&self, view: usize) -> f64 {
        let mashed = if self.detectors.is_multiple_of(2 * self.views) {
            self.detectors / (2 * self.views)
        } else {
            1
        };
        self.view_offset_deg
            + 180.0
                * (view as f64 / self.views as f64 + (mashed as f64 - 1.0) / self.detectors as f64)
    }

    /// s, at a bin or between bins. Bin `bins / 2` is on the axis.
    pub fn position_mm(&self, bin: f64) -> f64 {
        let t = bin - (self.bins / 2) as f64;
        self.arc_corrected_bin_mm.map_or_else(
            || self.radius_mm * (PI * t / self.detectors as f64).sin(),
            |width| t * width,
        )
    }

    /// s at a bin's lower edge.
    pub(crate) fn edge_mm(&self, bin: usize) -> f64 {
        self.position_mm(bin as f64 - 0.5)
    }

    /// Voxels farther than this from the axis are not reconstructed.
    pub fn reach_mm(&self) -> f64 {
        self.edge_mm(self.bins)
    }

    /// The image: a plane for each ring and one between. What is not given is as in STIR.
    pub fn grid(&self, side: Option<usize>, pixel_mm: Option<f64>) -> Result<VoxelGrid> {
        ensure!(
            pixel_mm.is_some() || self.default_bin_mm <= self.reach_mm(),
            Input,
            "its default bin size is wider than its field of view"
        );
        let pixel_mm = pixel_mm.unwrap_or(self.default_bin_mm);
        ensure!(
            (0.01..=self.reach_mm()).contains(&pixel_mm),
            Usage,
            "--pixel-size {pixel_mm} mm is out of range"
        );
        let side =
            side.unwrap_or(2 * (-self.position_mm(0.0) / pixel_mm - 1e-6).ceil() as usize + 1);
        ensure!(
            (1..=MAX_SIDE).contains(&side),
            Usage,
            "an image {side} pixels wide: the limit is {MAX_SIDE}"
        );
        Ok(VoxelGrid::on_axis(2 * self.rings - 1, side, pixel_mm, 0.5 * self.ring_spacing_mm))
    }
}
