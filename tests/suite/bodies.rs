//! Random bodies and their projections in closed form, which owe nothing to our projectors.
//!
//! Lengths are in half widths of the detector. At the angle θ a bin lies at `x cos θ + y sin θ`.

use ndarray::{Array2, Array3, Axis};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Torso,
    Cylinder,
    OffCentre,
    Truncated,
    PointsInAir,
    PointsInTorso,
}

impl Kind {
    pub const ALL: [Self; 6] = [
        Self::Torso,
        Self::Cylinder,
        Self::OffCentre,
        Self::Truncated,
        Self::PointsInAir,
        Self::PointsInTorso,
    ];
}

/// A sphere of activity. One with no radius is a point.
#[derive(Clone, Copy, Debug)]
struct Spot {
    centre: [f64; 3],
    radius: f64,
    level: f64,
}

/// An elliptical cylinder that both emits and absorbs, with spots inside it.
#[derive(Clone, Debug)]
pub struct Body {
    pub centre: [f64; 2],
    pub semi_axes: [f64; 2],
    level: f64,
    spots: Vec<Spot>,
    /// The attenuation over a half width of the detector.
    pub mu: f64,
}

/// How a body is looked at.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub angles_deg: Vec<f64>,
    pub rows: usize,
    pub bins: usize,
    /// How far the axis is from the detector's middle.
    pub offset_bins: f64,
    /// How far the body drifts in x and y, from the first view to the last.
    pub drift_bins: [f64; 2],
    /// Whether two photons must leave the body, as in PET.
    pub is_coincidence: bool,
}

impl Setup {
    pub fn new(views: usize, arc_deg: f64, start_deg: f64, [rows, bins]: [usize; 2]) -> Self {
        let angle = |view: usize| start_deg + arc_deg * view as f64 / views as f64;
        Self { angles_deg: (0..views).map(angle).collect(), rows, bins, ..Self::default() }
    }

    pub fn middle(&self) -> f64 {
        (self.bins as f64 - 1.0) / 2.0
    }
}

impl Body {
    pub fn random(kind: Kind, mu: f64, random: &mut ChaCha8Rng) -> Self {
        let mut pair = |low: f64, high: f64| [(); 2].map(|()| random.random_range(low..high));
        let (semi_axes, centre) = match kind {
            Kind::Cylinder => ([pair(0.4, 0.95)[0]; 2], [0.0; 2]),
            Kind::OffCentre => (pair(0.15, 0.3), pair(-0.45, 0.45)),
            Kind::Truncated => (pair(0.8, 1.5), pair(-0.1, 0.1)),
            _ => (pair(0.3, 0.72), pair(-0.1, 0.1)),
        };
        let reach = semi_axes[0].min(semi_axes[1]);
        let are_points = matches!(kind, Kind::PointsInAir | Kind::PointsInTorso);
        let count = random.random_range(1..4);
        let mut spot = || {
            let [x, y] = centre.map(|centre| centre + reach * random.random_range(-0.5..0.5));
            Spot {
                centre: [x, y, random.random_range(-0.8..0.8)],
                radius: if are_points { 0.0 } else { reach * random.random_range(0.1..0.28) },
                level: random.random_range(0.5..10.0),
            }
        };
        let spots = (0..count).map(|_| spot()).collect();
        Self { centre, semi_axes, level: f64::from(kind != Kind::PointsInAir), spots, mu }
    }

    /// A uniform ellipse with an activity of 1.
    pub fn uniform(centre: [f64; 2], semi_axes: [f64; 2], mu: f64) -> Self {
        Self { centre, semi_axes, level: 1.0, spots: Vec::new(), mu }
    }

    /// Where the line through `point` along `direction` enters the body, and where it leaves.
    fn chord(&self, point: [f64; 2], direction: [f64; 2]) -> [f64; 2] {
        let [px, py] = [0, 1].map(|axis| (point[axis] - self.centre[axis]) / self.semi_axes[axis]);
        let [dx, dy] = [0, 1].map(|axis| direction[axis] / self.semi_axes[axis]);
        let (a, b, c) = (dx * dx + dy * dy, px * dx + py * dy, px * px + py * py - 1.0);
        let half = (b * b - a * c).max(0.0).sqrt();
        [(-b - half) / a, (-b + half) / a]
    }

    /// The photons that leave along one line, which is at `s` on the detector and at the height `z`.
    fn ray(&self, (sin, cos): (f64, f64), s: f64, z: Option<f64>, is_coincidence: bool) -> f64 {
        let [entry, exit] = self.chord([s * cos, s * sin], [sin, -cos]);
        let from_stretch = |start: f64, end: f64| {
            if is_coincidence || self.mu == 0.0 {
                return (end - start) * (-self.mu * (exit - entry)).exp();
            }
            ((-self.mu * (exit - end)).exp() - (-self.mu * (exit - start)).exp()) / self.mu
        };
        let from_spot = |spot: &Spot| {
            let [x, y, height] = spot.centre;
            let apart = f64::hypot(s - x * cos - y * sin, z.map_or(0.0, |z| 0.5 * (z - height)));
            let half = (spot.radius.powi(2) - apart.powi(2)).max(0.0).sqrt();
            let middle = x * sin - y * cos;
            spot.level * from_stretch(middle - half, middle + half)
        };
        self.level * from_stretch(entry, exit) + self.spots.iter().map(from_spot).sum::<f64>()
    }

    /// The mean counts, as `[view, row, bin]`.
    pub fn project(&self, setup: &Setup) -> Array3<f64> {
        let (views, bin_width) = (setup.angles_deg.len(), 2.0 / setup.bins as f64);
        let mut means = Array3::zeros((views, setup.rows, setup.bins));
        for (view, mut frame) in means.outer_iter_mut().enumerate() {
            let (sin, cos) = setup.angles_deg[view].to_radians().sin_cos();
            let [drift_x, drift_y] = setup.drift_bins.map(|bins| bins * view as f64 / views as f64);
            let axis_bin = setup.middle() + setup.offset_bins + drift_x * cos + drift_y * sin;
            for ((row, bin), mean) in frame.indexed_iter_mut() {
                let z = (setup.rows > 1).then(|| (2 * row + 1) as f64 / setup.rows as f64 - 1.0);
                let thirds = [-1.0, 0.0, 1.0].map(|third| bin as f64 + third / 3.0 - axis_bin);
                let ray =
                    |bins: f64| self.ray((sin, cos), bins * bin_width, z, setup.is_coincidence);
                *mean = thirds.map(ray).iter().sum::<f64>() / 3.0;
            }
            for point in self.spots.iter().filter(|spot| spot.radius == 0.0) {
                let [x, y, z] = point.centre;
                let [entry, exit] = self.chord([x, y], [sin, -cos]);
                let path = if setup.is_coincidence { exit - entry } else { exit };
                let strength = 0.1 * point.level * (-self.mu * path).exp() / bin_width;
                let place = axis_bin + (x * cos + y * sin) / bin_width;
                let row = (0.5 * (z + 1.0) * setup.rows as f64) as usize;
                for (bin, mean) in frame.row_mut(row).indexed_iter_mut() {
                    *mean += strength * (1.0 - (bin as f64 - place).abs()).max(0.0);
                }
            }
        }
        means
    }

    /// The share of each voxel that is inside, on a grid as wide as the detector. Rows run down y.
    pub fn outline(&self, slices: usize, side: usize) -> Array3<f64> {
        let is_inside = |row: usize, column: usize| {
            let [x, y] = [column, 4 * side - 1 - row]
                .map(|quarter| (quarter as f64 + 0.5) / (2 * side) as f64 - 1.0);
            let [a, b] = self.semi_axes;
            f64::hypot((x - self.centre[0]) / a, (y - self.centre[1]) / b) < 1.0
        };
        let plane = Array2::from_shape_fn((side, side), |(row, column)| {
            let parts = (0..16).filter(|part| is_inside(4 * row + part / 4, 4 * column + part % 4));
            parts.count() as f64 / 16.0
        });
        plane.insert_axis(Axis(0)).broadcast((slices, side, side)).unwrap().to_owned()
    }
}

/// Poisson counts whose means add up to `total`.
pub fn counts(means: &Array3<f64>, total: f64, seed: u64) -> Array3<f64> {
    let mut counts = means * (total / means.sum());
    recon::phantom::draw_counts(&mut counts, seed);
    counts
}

/// Saves frames as `name.hs`, from a gamma camera that took them with this setup.
pub fn save_spect(folder: &Folder, name: &str, setup: &Setup, pixel_mm: f64, frames: &Array3<f64>) {
    let (views, rows, bins) = frames.dim();
    let arc = (setup.angles_deg[1] - setup.angles_deg[0]) * views as f64;
    // A camera's 0° is half a turn from a sinogram's.
    let start = (setup.angles_deg[0] + 180.0) % 360.0;
    let radius = 0.8 * pixel_mm * bins as f64;
    let header = format!(
        "!INTERFILE :=\nname of data file := {name}.s\nimagedata byte order := LITTLEENDIAN\n\
         !number format := float\n!matrix size [1] := {bins}\n!matrix size [2] := {rows}\n\
         scaling factor (mm/pixel) [1] := {pixel_mm}\nscaling factor (mm/pixel) [2] := {pixel_mm}\n\
         !number of projections := {views}\n!extent of rotation := {arc:.0}\n\
         !direction of rotation := CCW\nstart angle := {start}\nRadius := {radius}\n"
    );
    folder.write(&format!("{name}.hs"), header);
    let bytes = frames.iter().flat_map(|&count| (count as f32).to_le_bytes());
    folder.write(&format!("{name}.s"), Vec::from_iter(bytes));
}
