//! Colour scales.

use image::{Rgb, RgbImage};
use ndarray::ArrayView2;

/// Black through violet and orange to pale yellow, rising steadily in lightness.
const HEAT: &[[u8; 3]] = &[
    [0, 0, 4],
    [46, 14, 88],
    [122, 30, 108],
    [196, 60, 78],
    [243, 120, 28],
    [250, 192, 44],
    [253, 252, 190],
];
/// Blue below zero and red above.
const SIGNED: &[[u8; 3]] =
    &[[24, 70, 150], [120, 170, 215], [250, 250, 250], [235, 140, 110], [165, 20, 40]];

/// Colours for the values from `low` to `high`.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub low: f64,
    pub high: f64,
    stops: &'static [[u8; 3]],
}

impl Scale {
    /// From zero up to the largest value.
    pub fn heat<'a>(values: impl IntoIterator<Item = &'a f64>) -> Self {
        Self { low: 0.0, high: largest_size(values), stops: HEAT }
    }

    /// Equally far either side of zero.
    pub fn signed<'a>(values: impl IntoIterator<Item = &'a f64>) -> Self {
        let high = largest_size(values);
        Self { low: -high, high, stops: SIGNED }
    }

    pub fn colour(&self, value: f64) -> Rgb<u8> {
        let place = ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
            * (self.stops.len() - 1) as f64;
        let below = (place as usize).min(self.stops.len() - 2);
        let [from, to] = [below, below + 1].map(|stop| self.stops[stop].map(f64::from));
        Rgb(std::array::from_fn(|channel| {
            (from[channel] + (to[channel] - from[channel]) * (place - below as f64)).round() as u8
        }))
    }

    pub fn paint(&self, values: ArrayView2<f64>) -> RgbImage {
        RgbImage::from_fn(values.ncols() as u32, values.nrows() as u32, |x, y| {
            self.colour(values[[y as usize, x as usize]])
        })
    }

    /// The whole scale, from left to right.
    pub fn bar(&self, width: u32, height: u32) -> RgbImage {
        RgbImage::from_fn(width, height, |x, _| {
            self.colour(self.low + (self.high - self.low) * f64::from(x) / f64::from(width - 1))
        })
    }
}

/// It is 1 for an empty image, so that a scale always has a length.
fn largest_size<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    let largest = values.into_iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    if largest > 0.0 { largest } else { 1.0 }
}
