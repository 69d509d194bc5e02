//! A two-dimensional parallel-beam scan. Lengths are in bin widths.

use crate::error::{Result, ensure};

/// The most bins in a view, and the most pixels along a side of an image.
pub const MAX_SIDE: usize = 32_768;
/// The most views in a scan.
pub const MAX_VIEWS: usize = 50_000;

pub(crate) fn check_views(views: usize) -> Result<()> {
    ensure!(
        (1..=MAX_VIEWS).contains(&views),
        Input,
        "{views} views: the limit is 1 to {MAX_VIEWS}"
    );
    Ok(())
}

/// What a bin measures of a pixel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Footprint {
    /// The area that the pixel shares with the bin's strip
    #[default]
    Strip,
    /// The length of the bin's central ray inside the pixel
    Line,
}

/// A grid of square pixels: x to the right, y up, row 0 on top.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// Pixels from top to bottom.
    pub rows: usize,
    /// Pixels from left to right.
    pub columns: usize,
    /// The side of a pixel, in bin widths.
    pub pixel_bins: f64,
    /// Puts the axis on pixel `[rows / 2, columns / 2]`, as scikit-image does, rather than at the
    /// grid's centre. The two differ for even sizes.
    pub axis_on_pixel: bool,
}

impl Grid {
    /// A centred grid whose pixels are one bin wide.
    pub fn new(rows: usize, columns: usize) -> Self {
        Self { rows, columns, pixel_bins: 1.0, axis_on_pixel: false }
    }

    /// Twice the row and column of the axis, which makes them whole numbers.
    fn doubled_axis(&self) -> [i32; 2] {
        [self.rows, self.columns]
            .map(|len| if self.axis_on_pixel { len / 2 * 2 } else { len - 1 } as i32)
    }

    /// The centre `[x, y]` of the pixel with this row-major index, in half pixels from the axis.
    pub(crate) fn position(&self, pixel: usize) -> [i32; 2] {
        let [row, column] = self.doubled_axis();
        [2 * (pixel % self.columns) as i32 - column, row - 2 * (pixel / self.columns) as i32]
    }

    /// The inverse of [`Self::position`].
    pub(crate) fn pixel_at(&self, [x, y]: [i32; 2]) -> Option<usize> {
        let [row, column] = self.doubled_axis();
        let index = |doubled: i32, len| {
            usize::try_from(doubled / 2).ok().filter(|&index| doubled % 2 == 0 && index < len)
        };
        Some(index(row - y, self.rows)? * self.columns + index(column + x, self.columns)?)
    }

    /// How far a pixel's centre is from the axis.
    pub fn radius_bins(&self, pixel: usize) -> f64 {
        let [x, y] = self.position(pixel).map(f64::from);
        0.5 * self.pixel_bins * (x * x + y * y).sqrt()
    }
}

/// In the view at θ, the point (x, y) falls on bin `centre_bin + x cos θ + y sin θ`.
#[derive(Clone, Debug, PartialEq)]
pub struct ParallelBeam {
    /// θ for each view.
    pub angles_deg: Vec<f64>,
    /// Bins in a view.
    pub bins: usize,
    /// Where the axis of rotation falls, counting the first bin's centre as 0.
    pub centre_bin: f64,
    /// The image.
    pub grid: Grid,
    /// The model of a bin.
    pub footprint: Footprint,
}

/// `views` angles at equal steps. With `endpoint` the last is at the arc's end, not a step short.
pub fn even_angles_deg(views: usize, arc_deg: f64, start_deg: f64, endpoint: bool) -> Vec<f64> {
    let steps = views.saturating_sub(endpoint.into()).max(1);
    (0..views).map(|view| start_deg + arc_deg * view as f64 / steps as f64).collect()
}

/// Whether the views go all the way round, with no gap much wider than is usual among them.
pub(crate) fn is_full_circle(angles_deg: &[f64]) -> bool {
    let mut angles: Vec<_> = angles_deg.iter().map(|angle| angle.rem_euclid(360.0)).collect();
    angles.sort_by(f64::total_cmp);
    angles.dedup_by(|a, b| *a - *b < 1e-4);
    let ends =
        angles.first().zip(angles.last()).map_or(360.0, |(first, last)| first + 360.0 - last);
    let widest = angles.array_windows().map(|[angle, next]| next - angle).fold(ends, f64::max);
    widest <= (720.0 / angles.len() as f64).clamp(10.0, 120.0)
}

impl ParallelBeam {
    /// A centred detector, strips, and a square image with a pixel for each bin.
    pub fn new(angles_deg: Vec<f64>, bins: usize) -> Self {
        Self {
            angles_deg,
            bins,
            centre_bin: (bins as f64 - 1.0) / 2.0,
            grid: Grid::new(bins, bins),
            footprint: Footprint::Strip,
        }
    }

    /// Fails unless every size is within its limit and the axis is on the detector.
    pub fn validate(&self) -> Result<()> {
        let Self { bins, centre_bin, grid: Grid { rows, columns, pixel_bins, .. }, .. } = *self;
        let views = self.angles_deg.len();
        check_views(views)?;
        ensure!(
            (1..=MAX_SIDE).contains(&bins),
            Input,
            "{bins} bins in a view: the limit is 1 to {MAX_SIDE}"
        );
        ensure!(
            views * bins <= 1 << 28,
            Input,
            "{views} views of {bins} bins: the limit is 2^28 bins in a slice"
        );
        ensure!(
            [rows, columns].iter().all(|side| (1..=MAX_SIDE).contains(side)),
            Usage,
            "--size {rows}x{columns}: the limit is 1 to {MAX_SIDE} pixels a side"
        );
        ensure!(
            (1e-3..=1e3).contains(&pixel_bins),
            Usage,
            "--pixel-size {pixel_bins} is not between 0.001 and 1000 bin widths"
        );
        ensure!(
            self.angles_deg.iter().all(|angle| angle.is_finite()),
            Input,
            "an angle is not finite"
        );
        ensure!(
            centre_bin > -0.5 && centre_bin < bins as f64 - 0.5,
            Usage,
            "--centre {centre_bin} is off the detector, whose bins are 0 to {}",
            bins - 1
        );
        Ok(())
    }

    /// Whether the weights are areas, and the pixels one bin wide.
    pub(crate) fn has_usual_weights(&self) -> bool {
        self.footprint == Footprint::Strip && self.grid.pixel_bins == 1.0
    }

    /// The radius of the image. That is [`Self::field_bins`], unless the image was made wider than the
    /// detector, for a body that is.
    pub fn reach_bins(&self) -> f64 {
        let Grid { rows, columns, pixel_bins, .. } = self.grid;
        let width = rows.max(columns) as f64 * pixel_bins;
        // Coarse pixels seldom fit the detector exactly.
        let is_wider = width > self.bins as f64 + pixel_bins.max(1.0);
        self.field_bins().max(if is_wider { 0.5 * width } else { 0.0 })
    }

    /// The radius that is seen from every direction: to the detector's nearer end, or over a full
    /// circle its farther.
    pub fn field_bins(&self) -> f64 {
        let (below, above) = (self.centre_bin + 0.5, self.bins as f64 - 0.5 - self.centre_bin);
        if is_full_circle(&self.angles_deg) { below.max(above) } else { below.min(above) }
    }
}
