//! Where images and sinograms sit in a device's flat arrays.

use ndarray::{Array3, ArrayView3, ArrayViewMut3, Axis, s};
use rayon::prelude::*;

use crate::backend::Real;

/// Slices are stored in groups of `width`, interleaved, so that one matrix entry serves a whole
/// group: `[group][line][position][slice within the group]`. The last group is padded with zeros.
///
/// A line is a view of a sinogram or a row of an image, and a position is a bin or a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Which lines are held, in order. A subset's sinogram holds only some of the views.
    pub lines: Vec<usize>,
    /// Positions along a line.
    pub positions: usize,
    /// Slices, without the padding.
    pub slices: usize,
    /// Slices in a group.
    pub width: usize,
}

impl Layout {
    /// Values in the device's array.
    pub fn values(&self) -> usize {
        self.slices.div_ceil(self.width) * self.group_values()
    }

    fn group_values(&self) -> usize {
        self.lines.len() * self.positions * self.width
    }

    /// Arranges `value([line, slice, position])` for the device.
    pub fn arrange<T: Real>(&self, value: impl Fn([usize; 3]) -> f64 + Sync) -> Vec<T> {
        let mut values: Vec<T> = bytemuck::zeroed_vec(self.values());
        let line_values = self.positions * self.width;
        let lines = values.par_chunks_mut(line_values).with_min_len(16384 / line_values + 1);
        lines.enumerate().for_each(|(index, values)| {
            let (first_slice, line) =
                (index / self.lines.len() * self.width, self.lines[index % self.lines.len()]);
            for lane in 0..self.width.min(self.slices - first_slice) {
                for (position, lanes) in values.chunks_exact_mut(self.width).enumerate() {
                    lanes[lane] = T::of(value([line, first_slice + lane, position]));
                }
            }
        });
        values
    }

    /// Writes the device's values, times `scale`, into their lines of `[line, slice, position]`.
    pub fn restore<T: Real>(&self, values: &[T], scale: f64, mut array: ArrayViewMut3<f64>) {
        let groups = array.axis_chunks_iter_mut(Axis(1), self.width).into_par_iter();
        groups.zip(values.par_chunks(self.group_values())).for_each(|(mut slices, values)| {
            let shape = (self.lines.len(), self.positions, self.width);
            let values = ArrayView3::from_shape(shape, values).expect("a whole group");
            for (&line, values) in self.lines.iter().zip(values.outer_iter()) {
                let mut line = slices.index_axis_mut(Axis(0), line);
                let values = values.slice(s![.., ..line.nrows()]).reversed_axes();
                line.zip_mut_with(&values, |out, value| *out = value.wide() * scale);
            }
        });
    }

    /// For each slice, the sum of `term` over its values.
    pub(crate) fn slice_sums<T: Real>(
        &self,
        values: &[T],
        term: impl Fn(f64) -> f64 + Sync,
    ) -> Vec<f64> {
        let group_sums = |group: &[T]| {
            let mut sums = vec![0.0; self.width];
            for lanes in group.chunks_exact(self.width) {
                sums.iter_mut().zip(lanes).for_each(|(sum, value)| *sum += term(value.wide()));
            }
            sums
        };
        let mut sums: Vec<_> =
            values.par_chunks(self.group_values()).flat_map_iter(group_sums).collect();
        sums.truncate(self.slices);
        sums
    }

    /// Arranges a `[slice, row, column]` image, times `scale`.
    pub fn arrange_image<T: Real>(&self, image: ArrayView3<f64>, scale: f64) -> Vec<T> {
        self.arrange(|[row, slice, column]| image[[slice, row, column]] * scale)
    }

    /// The `[slice, row, column]` image that these values hold, times `scale`.
    pub fn restore_image<T: Real>(&self, values: &[T], scale: f64) -> Array3<f64> {
        let mut image = Array3::zeros((self.slices, self.lines.len(), self.positions));
        self.restore(values, scale, image.view_mut().permuted_axes([1, 0, 2]));
        image
    }
}
