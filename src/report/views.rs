//! A volume as three orthogonal slices and a maximum-intensity projection.

use image::{Rgb, RgbImage};
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis, s};

use super::colour::Scale;
use super::comparison::{Panel, draw_panels};
use crate::Result;
use crate::geometry::{PatientAxes, VoxelGrid};

/// The slices pass through the brightest region. With `patient_axes` they are turned the usual way, and
/// their sides are the patient's; otherwise only the file's axes are known. The outline is the `body`'s.
pub(crate) fn views(
    image: ArrayView3<f64>,
    grid: &VoxelGrid,
    body: Option<&Array3<bool>>,
    patient_axes: Option<PatientAxes>,
) -> Result<RgbImage> {
    let mut smoothed = image.to_owned();
    crate::tomography::smooth(&mut smoothed, 3.0 * grid.voxel_mm.x, grid.spacing());
    let (z, y, x) = smoothed
        .indexed_iter()
        .max_by(|a, b| a.1.total_cmp(b.1))
        .map_or((0, 0, 0), |brightest| brightest.0);
    let [across, deep, up] =
        patient_axes.unwrap_or(PatientAxes::SAME).signs().map(|sign| sign as isize);
    let cuts = |volume: ArrayView3<f64>| -> [Array2<f64>; 4] {
        let projection = volume.fold_axis(Axis(1), 0.0, |largest: &f64, &value| largest.max(value));
        [
            volume.slice(s![z, ..;deep, ..;across]),
            volume.slice(s![..;-up, y, ..;across]),
            volume.slice(s![..;-up, ..;deep, x]),
            projection.slice(s![..;-up, ..;across]),
        ]
        .map(|cut: ArrayView2<f64>| cut.to_owned())
    };
    let body = body
        .map(|body| cuts(body.mapv(f64::from).view()).map(|cut| cut.mapv(|inside| inside > 0.0)));
    let [across, deep, up] = match patient_axes {
        Some(_) => [["R", "L"], ["A", "P"], ["H", "F"]],
        None => [["−x", "+x"], ["−y", "+y"], ["+z", "−z"]],
    };
    let size = grid.voxel_mm;
    let layouts = [
        (format!("Slice {z}"), [across, deep], size.y / size.x),
        (format!("Row {y}"), [across, up], size.z / size.x),
        (format!("Column {x}"), [deep, up], size.z / size.y),
        ("Maximum intensity".into(), [across, up], size.z / size.x),
    ];
    let (values, scale) = (cuts(image), Scale::heat(image));
    let panel = |(index, (title, sides, aspect)): (usize, (String, _, f64))| Panel {
        aspect: Some(aspect),
        sides: Some(sides),
        outline: body.as_ref().map(|body| body[index].view()),
        ..Panel::new(title, values[index].view(), scale)
    };
    draw_panels(&Vec::from_iter(layouts.into_iter().enumerate().map(panel)), 0)
}

/// The middle slice of a stack, with its colour scale.
pub(crate) fn middle_slice(image: ArrayView3<f64>) -> Result<RgbImage> {
    let (slices, slice) = (image.dim().0, image.index_axis(Axis(0), image.dim().0 / 2));
    let title =
        if slices > 1 { format!("Slice {} of {slices}", slices / 2) } else { String::new() };
    draw_panels(&[Panel::new(title, slice, Scale::heat(slice))], 0)
}

/// Marks where a mask changes, on a picture of any size.
pub(super) fn draw_outline(picture: &mut RgbImage, mask: ArrayView2<bool>) {
    let (width, height) = picture.dimensions();
    let at = |x: u32, y: u32| {
        mask[[
            y.min(height - 1) as usize * mask.nrows() / height as usize,
            x.min(width - 1) as usize * mask.ncols() / width as usize,
        ]]
    };
    for (x, y, pixel) in picture.enumerate_pixels_mut() {
        if at(x, y) != at(x + 1, y) || at(x, y) != at(x, y + 1) {
            *pixel = Rgb([90, 220, 230]);
        }
    }
}
