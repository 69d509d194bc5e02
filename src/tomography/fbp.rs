//! Filtered back projection, the baseline that iterative methods are compared with.

use std::f64::consts::PI;

use ndarray::parallel::prelude::*;
use ndarray::{Array3, Zip};
use realfft::RealFftPlanner;

use super::Measurement;
use crate::backend::{Backend, Real};
use crate::error::{Result, ensure};
use crate::geometry::ParallelBeam;
use crate::projector::Projector;

/// What tapers the ramp filter, from the sharpest to the smoothest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "each is the window of that name")]
pub enum Filter {
    #[default]
    Ramp,
    SheppLogan,
    Cosine,
    Hamming,
    Hann,
}

impl Filter {
    /// At a frequency from 0 to ½ cycle a bin.
    fn window(self, frequency: f64) -> f64 {
        let phase = PI * frequency;
        match self {
            Self::SheppLogan if phase > 0.0 => phase.sin() / phase,
            Self::Ramp | Self::SheppLogan => 1.0,
            Self::Cosine => phase.cos(),
            Self::Hamming => 0.54 + 0.46 * (2.0 * phase).cos(),
            Self::Hann => 0.5 + 0.5 * (2.0 * phase).cos(),
        }
    }
}

/// The share of the half turn that each view stands for, in radians: half of the gap on either side.
fn view_weights(angles_deg: &[f64]) -> Vec<f64> {
    let mut order: Vec<_> =
        angles_deg.iter().map(|angle| angle.rem_euclid(180.0)).zip(0..).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0));
    let directions: Vec<_> = order.chunk_by(|a, b| b.0 - a.0 < 1e-4).collect();
    let (count, mut weights) = (directions.len(), vec![0.0; angles_deg.len()]);
    let gap = |after: usize| {
        let gap = directions[(after + 1) % count][0].0 - directions[after][0].0;
        // A missing wedge is not the business of the two views beside it.
        (gap + 180.0 * f64::from(after + 1 == count)).min(4.0 * 180.0 / count as f64)
    };
    for (index, views) in directions.iter().enumerate() {
        let share = 0.5 * (gap(index) + gap((index + count - 1) % count)).to_radians();
        views.iter().for_each(|&(_, view)| weights[view] = share / views.len() as f64);
    }
    weights
}

/// The image of `(counts − background) / factors`, on ML-EM's scale. It may be negative in places.
/// Bins whose factor is 0 are interpolated.
pub fn filtered_back_projection<B: Backend>(
    projector: &dyn Projector<B>,
    beam: &ParallelBeam,
    scan: Measurement,
    filter: Filter,
) -> Result<Array3<f64>> {
    scan.validate(projector.data_shape())?;
    let nearer = f64::min(beam.centre_bin + 0.5, beam.bins as f64 - 0.5 - beam.centre_bin);
    ensure!(
        beam.field_bins() <= 1.1 * nearer + 1.0,
        Usage,
        "--algorithm fbp needs whole views, and with the axis this far off centre each sees only part of the field: use --algorithm em"
    );
    let mut sinogram = scan.counts.to_owned();
    scan.background.inspect(|background| sinogram -= background);
    if let Some(factors) = scan.factors {
        sinogram = super::divide_and_fill(sinogram, factors);
    }

    // The ramp is sampled in space, which gets its mean right. Padding stops it wrapping round.
    let len = (2 * beam.bins).next_power_of_two().max(64);
    let mut planner = RealFftPlanner::<f64>::new();
    let (forward, inverse) = (planner.plan_fft_forward(len), planner.plan_fft_inverse(len));
    let tap = |index: usize| match index.min(len - index) {
        0 => 0.25,
        distance => -((distance % 2) as f64) / (PI * distance as f64).powi(2),
    };
    let mut ramp = forward.make_output_vec();
    forward.process(&mut Vec::from_iter((0..len).map(tap)), &mut ramp).expect("planned lengths");
    let response: Vec<_> = ramp
        .iter()
        .zip(0..)
        .map(|(ramp, k)| ramp.re * filter.window(f64::from(k) / len as f64))
        .collect();

    let largest = sinogram.fold(f64::MIN_POSITIVE, |largest, value| largest.at_least(value.abs()));
    let weights = ndarray::Array1::from(view_weights(&beam.angles_deg))
        / (len as f64 * beam.grid.pixel_bins.powi(2));
    Zip::from(sinogram.outer_iter_mut()).and(&weights).into_par_iter().for_each(
        |(mut view, weight)| {
            let (mut padded, mut spectrum) = (forward.make_input_vec(), forward.make_output_vec());
            for mut row in view.rows_mut() {
                padded.fill(0.0);
                padded.iter_mut().zip(&row).for_each(|(slot, value)| *slot = value / largest);
                forward.process(&mut padded, &mut spectrum).expect("planned lengths");
                spectrum
                    .iter_mut()
                    .zip(&response)
                    .for_each(|(value, response)| *value *= response * weight);
                inverse.process(&mut spectrum, &mut padded).expect("a real spectrum");
                row.iter_mut().zip(&padded).for_each(|(value, filtered)| *value = *filtered);
            }
        },
    );
    let mut image = projector.back_project(sinogram.view())? * largest;
    if beam.reach_bins() > beam.field_bins() {
        // A pixel that some views miss gets only part of its sum.
        for ((_, row, column), value) in image.indexed_iter_mut() {
            if beam.grid.radius_bins(row * beam.grid.columns + column) > beam.field_bins() {
                *value = 0.0;
            }
        }
    }
    Ok(image)
}
