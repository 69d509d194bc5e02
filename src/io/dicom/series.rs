//! A volume, from a folder of slices or from one reconstructed NM file.

use std::path::{Path, PathBuf};

use dicom_dictionary_std::{tags, uids};
use nalgebra::{Matrix3, Vector3};
use ndarray::Axis;

use super::{Item, files, open};
use crate::error::{Error, Result, ensure, fail};
use crate::geometry::Placement;
use crate::io::study::{Format, Volume};
use crate::memory;

/// One file's frames.
struct Part {
    volume: Volume,
    placement: Placement,
    series: Option<String>,
}

fn read_part(path: &Path) -> Result<Option<Part>> {
    let object = open(path)?;
    let is_slice = object.meta().media_storage_sop_class_uid() == uids::CT_IMAGE_STORAGE;
    let object = object.into_inner();
    ensure!(
        !is_slice || object.get(tags::PIXEL_DATA).is_some(),
        Input,
        "it is cut off before its pixels"
    );
    let (file, kinds) = (Item(&object), Item(&object).words(tags::IMAGE_TYPE));
    if object.get(tags::PIXEL_DATA).is_none() || kinds.iter().any(|kind| kind == "LOCALIZER") {
        return Ok(None);
    }
    ensure!(!kinds.iter().any(|kind| kind == "TOMO"), Input, "it is a scan, not an image");
    let position = file
        .items(tags::DETECTOR_INFORMATION_SEQUENCE)
        .first()
        .copied()
        .filter(|_| object.get(tags::IMAGE_POSITION_PATIENT).is_none())
        .unwrap_or(file);
    let (cosines, [row_mm, column_mm]) = (
        position.required::<6>(tags::IMAGE_ORIENTATION_PATIENT)?,
        file.required(tags::PIXEL_SPACING)?,
    );
    let [across, down] = [0, 3].map(|first| Vector3::from_row_slice(&cosines[first..first + 3]));
    let (values, spacing) = (file.pixels()?, file.number(tags::SPACING_BETWEEN_SLICES)?);
    // In NM its sign says on which side of the first slice the others are.
    ensure!(spacing.is_some() || values.dim().0 == 1, Input, "it has no SpacingBetweenSlices");
    let slice_mm = spacing.or(file.number(tags::SLICE_THICKNESS)?).unwrap_or(1.0);
    Ok(Some(Part {
        placement: Placement {
            origin_mm: position.required(tags::IMAGE_POSITION_PATIENT)?.into(),
            steps_mm: Matrix3::from_columns(&[
                across * column_mm,
                down * row_mm,
                across.cross(&down) * slice_mm,
            ]),
        },
        series: file.word(tags::SERIES_INSTANCE_UID),
        volume: Volume {
            values,
            frame_of_reference: file.word(tags::FRAME_OF_REFERENCE_UID),
            ct_kilovolts: file.number(tags::KVP)?.filter(|&kilovolts| kilovolts > 0.0),

            ..Volume::default()
        },
    }))
}

pub(in crate::io) fn read_volume(path: &Path) -> Result<Volume> {
    let mut paths = if path.is_dir() { files(path)? } else { vec![path.to_owned()] };
    paths.retain(|path| Format::of(path) == Some(Format::Dicom));
    // Each slice is held twice in f64, and its file has it in 16 bits.
    memory::require(
        8.0 * paths
            .iter()
            .filter_map(|path| path.metadata().ok())
            .map(|file| file.len() as f64)
            .sum::<f64>(),
        "the series",
    )?;
    // By its place, because a slice's name may hold the patient's.
    let read = |(number, slice): (usize, &PathBuf)| {
        let place = format!("DICOM file {number} of {}, in the order of their names", paths.len());
        read_part(slice)
            .map_err(|error| if slice == path { error } else { error.in_file(place.as_ref()) })
    };
    let mut parts: Vec<Part> =
        (1..).zip(&paths).filter_map(|slice| read(slice).transpose()).collect::<Result<_>>()?;
    let Some(first) = parts.first() else { fail!(Input, "it holds no DICOM image") };
    let (mut placement, shape, series) =
        (first.placement, first.volume.values.dim(), first.series.clone());
    ensure!(
        parts.iter().all(|part| part.series == series),
        Input,
        "it holds several series: put the one to use in a folder of its own"
    );

    if parts.len() > 1 {
        let is_alike = |part: &Part| {
            part.volume.values.dim() == (1, shape.1, shape.2)
                && (part.placement.steps_mm - placement.steps_mm).columns(0, 2).amax() < 1e-3
        };
        ensure!(parts.iter().all(is_alike), Input, "its slices differ in size or orientation");
        let normal = placement.steps_mm.column(0).cross(&placement.steps_mm.column(1));
        parts.sort_by(|a, b| {
            a.placement.origin_mm.dot(&normal).total_cmp(&b.placement.origin_mm.dot(&normal))
        });
        placement.origin_mm = parts[0].placement.origin_mm;
        let step = (parts[parts.len() - 1].placement.origin_mm - placement.origin_mm)
            / (parts.len() - 1) as f64;
        let is_even = parts.iter().zip(0..).all(|(part, index)| {
            (part.placement.origin_mm - placement.origin_mm - step * f64::from(index)).norm()
                < 0.1 * step.norm()
        });
        ensure!(is_even, Input, "its slices are not evenly spaced: some are missing or repeated");
        placement.steps_mm.set_column(2, &step);
        let slices: Vec<_> = parts.iter().map(|part| part.volume.values.view()).collect();
        parts[0].volume.values = ndarray::concatenate(Axis(0), &slices).map_err(Error::input)?;
    }
    let voxel_mm = Some([0, 1, 2].map(|axis| placement.steps_mm.column(axis).norm()));
    Ok(Volume { placement: Some(placement), voxel_mm, ..parts.swap_remove(0).volume })
}
