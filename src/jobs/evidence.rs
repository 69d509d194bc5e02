//! Holding a sinogram against the defaults that it is read with.

use ndarray::{Array2, Array3, ArrayView3, Axis, Zip};

use super::Feedback;
use super::beam::{BeamOptions, Centre};
use crate::error::{Result, ensure, fail};
use crate::geometry::ParallelBeam;
use crate::tomography::consistency;

/// The sum of the slices as `[view, bin]`, freed of what is known to distort it.
pub(super) fn corrected(
    counts: &Array3<f64>,
    factors: &Option<Array3<f64>>,
    background: &Option<Array3<f64>>,
) -> Array2<f64> {
    let mean = |array: &Array3<f64>| array.sum_axis(Axis(1)) / array.dim().1 as f64;
    let mut sinogram = mean(counts);
    if let Some(background) = background {
        sinogram -= &mean(background);
    }
    if let Some(factors) = factors {
        // A dead bin takes its neighbour's value, or a gap would look like a feature of the object.
        Zip::from(sinogram.rows_mut()).and(mean(factors).rows()).for_each(|view, factors| {
            let mut previous = 0.0;
            for (value, &factor) in view.into_iter().zip(factors) {
                previous = if factor > 0.0 { *value / factor } else { previous };
                *value = previous;
            }
        });
    }
    sinogram
}

/// A sinogram, as a witness to its own geometry.
pub(super) struct Evidence<'a> {
    pub counts: ArrayView3<'a, f64>,
    pub corrected: Array2<f64>,
    pub feedback: &'a dyn Feedback,
}

impl Evidence<'_> {
    /// The geometry that the options give, unless the data contradict one that they left out.
    pub fn beam(
        &self,
        options: &BeamOptions,
        angles: Vec<f64>,
        signal_is_stated: bool,
    ) -> Result<ParallelBeam> {
        let ((views, _, bins), sinogram) = (self.counts.dim(), self.corrected.view());
        if let Some(path) = options.angles.as_ref().filter(|_| angles.len() != views) {
            let hint = if self.counts.shape().contains(&angles.len()) {
                "; another of its axes has that length, so check --layout"
            } else {
                ""
            };
            fail!(
                Input,
                "it has {views} views, but {} lists {} angles{hint}",
                path.display(),
                angles.len()
            );
        }
        if !signal_is_stated && let Some(level) = consistency::open_beam_level(sinogram) {
            fail!(
                Input,
                "it looks like transmitted intensity, with an open beam of {level:.4e}: add --open-beam LEVEL to take its logarithm, or --emission to use it as it is"
            );
        }
        if options.layout.is_none() {
            ensure!(
                !consistency::looks_bins_first(sinogram),
                Input,
                "its first axis looks like bins, not views: add --layout bins-first, or --layout skimage for radon's output (--layout views-first overrules this)"
            );
            ensure!(
                !consistency::looks_slices_first(self.counts),
                Input,
                "its first axis looks like slices, not views: add --layout slices-first (--layout views-first overrules this)"
            );
        }

        let mut beam = options.beam(
            angles,
            bins,
            options.grid(options.size.map_or([bins; 2], |size| size.0)),
        )?;
        match options.centre {
            Some(Centre::Bin(_)) => {}
            Some(Centre::Auto) => {
                let Some(centre) = consistency::find_centre(sinogram, &beam.angles_deg) else {
                    fail!(
                        Input,
                        "--centre auto cannot find the axis: the scan is too noisy, attenuated or truncated, or its angles are wrong; give --centre BIN"
                    );
                };
                // No estimate is better than a tenth of a bin, and a whole or half bin keeps every symmetry.
                let half_bin = (2.0 * centre).round() / 2.0;
                beam.centre_bin = if (centre - half_bin).abs() < 0.05 {
                    half_bin
                } else {
                    (100.0 * centre).round() / 100.0
                };
                self.feedback
                    .remark(&format!("the axis of rotation is at bin {}", beam.centre_bin));
            }
            None => {
                if let Some(centre) =
                    consistency::contradicted_centre(sinogram, &beam.angles_deg, beam.centre_bin)
                {
                    fail!(
                        Input,
                        "with these angles its axis of rotation is near bin {centre:.1}, not at the detector's centre: add --centre auto, or --centre BIN (--centre {} overrules this)",
                        beam.centre_bin
                    );
                }
            }
        }
        let field = (2.0 * beam.reach_bins() / beam.grid.pixel_bins).floor();
        if options.size.is_none() && field > bins as f64 * 1.02 + 1.0 {
            self.feedback.remark(&format!("the scan sees a field {field} pixels wide, and the image has {bins}: if the object is wider than that, add --size {field}"));
        }
        Ok(beam)
    }
}
