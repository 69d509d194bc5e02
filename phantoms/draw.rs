//! Draws the pictures in this folder: `cargo run --example draw-phantoms`.

use std::f64::consts::FRAC_PI_3;
use std::path::Path;

use image::{ImageBuffer, ImageResult, Luma};

const SIDE: u32 = 256;
/// Samples along each side of a pixel.
const SAMPLES: u32 = 8;

/// Added activity, half axes, centre, and tilt in degrees. The picture spans −1 to 1, with y up.
type Ellipse = (f64, [f64; 2], [f64; 2], f64);

/// Shepp and Logan's head (1974), with the higher contrasts of Toft (1996).
const SHEPP: [Ellipse; 10] = [
    (1.0, [0.69, 0.92], [0.0, 0.0], 0.0),
    (-0.8, [0.6624, 0.874], [0.0, -0.0184], 0.0),
    (-0.2, [0.11, 0.31], [0.22, 0.0], -18.0),
    (-0.2, [0.16, 0.41], [-0.22, 0.0], 18.0),
    (0.1, [0.21, 0.25], [0.0, 0.35], 0.0),
    (0.1, [0.046, 0.046], [0.0, 0.1], 0.0),
    (0.1, [0.046, 0.046], [0.0, -0.1], 0.0),
    (0.1, [0.046, 0.023], [-0.08, -0.605], 0.0),
    (0.1, [0.023, 0.023], [0.0, -0.606], 0.0),
    (0.1, [0.023, 0.046], [0.06, -0.605], 0.0),
];

/// Body, two lungs, the heart's wall and its chamber, the spine, and three lesions.
const TORSO: [Ellipse; 9] = [
    (0.25, [0.88, 0.6], [0.0, 0.0], 0.0),
    (-0.18, [0.24, 0.4], [-0.47, 0.02], -10.0),
    (-0.18, [0.16, 0.3], [0.56, -0.07], 8.0),
    (0.75, [0.19, 0.25], [0.14, 0.2], -35.0),
    (-0.65, [0.11, 0.17], [0.14, 0.2], -35.0),
    (-0.12, [0.09, 0.09], [0.0, -0.42], 0.0),
    (0.7, [0.04, 0.04], [-0.52, 0.14], 0.0),
    (0.6, [0.025, 0.025], [-0.4, -0.2], 0.0),
    (0.5, [0.05, 0.03], [0.27, -0.43], 20.0),
];

/// Six sectors of hot rods in a faint disc. In each, rods are two diameters apart.
fn rods() -> Vec<Ellipse> {
    let mut ellipses = vec![(0.08, [0.92, 0.92], [0.0, 0.0], 0.0)];
    for (sector, radius) in (0..).zip([0.016, 0.022, 0.028, 0.036, 0.046, 0.06]) {
        let (sin, cos) = (f64::from(sector) * FRAC_PI_3).sin_cos();
        for (row, place) in (0..12).flat_map(|row| (0..=row).map(move |place| (row, place))) {
            let along = 0.1 + 2.0 * radius + f64::from(row) * 2.0 * radius * 3f64.sqrt();
            let across = f64::from(2 * place - row) * 2.0 * radius;
            if along.hypot(f64::from(row) * 2.0 * radius) + radius < 0.86 {
                ellipses.push((
                    0.92,
                    [radius; 2],
                    [along * cos - across * sin, along * sin + across * cos],
                    0.0,
                ));
            }
        }
    }
    ellipses
}

fn activity(ellipses: &[Ellipse], [x, y]: [f64; 2]) -> f64 {
    let contains = |&&(_, [a, b], [x0, y0], tilt): &&Ellipse| {
        let (sin, cos) = tilt.to_radians().sin_cos();
        let (x, y) = (x - x0, y - y0);
        ((x * cos + y * sin) / a).powi(2) + ((y * cos - x * sin) / b).powi(2) <= 1.0
    };
    ellipses.iter().filter(contains).map(|ellipse| ellipse.0).sum()
}

fn main() -> ImageResult<()> {
    let coordinate = |pixel, sample| {
        (f64::from(pixel * SAMPLES + sample) + 0.5) / f64::from(SIDE * SAMPLES / 2) - 1.0
    };
    for (name, ellipses) in
        [("shepp.png", SHEPP.to_vec()), ("torso.png", TORSO.to_vec()), ("rods.png", rods())]
    {
        let picture = ImageBuffer::from_fn(SIDE, SIDE, |column, row| {
            let points = (0..SAMPLES * SAMPLES)
                .map(|k| [coordinate(column, k % SAMPLES), -coordinate(row, k / SAMPLES)]);
            let mean = points.map(|point| activity(&ellipses, point)).sum::<f64>()
                / f64::from(SAMPLES * SAMPLES);
            Luma([(mean * f64::from(u16::MAX)).round() as u16])
        });
        picture.save(Path::new(env!("CARGO_MANIFEST_DIR")).join("phantoms").join(name))?;
    }
    Ok(())
}
