//! A volume, from a series of slices, an enhanced image or a reconstructed NM image.

use std::path::{Path, PathBuf};

use dicom_dictionary_std::tags;
use dicom_object::DefaultDicomObject;
use nalgebra::{Matrix3, Vector3};
use ndarray::{Array3, ArrayView2, Axis, Zip};
use rayon::prelude::*;

use super::file::{self, Extent};
use super::item::Item;
use super::{pixels, writers};
use crate::error::{Error, Result, ensure, fail};
use crate::geometry::Placement;
use crate::io::volume::{Coordinates, Volume};
use crate::memory;
use crate::report::three_digits;

/// What padding stands for in a CT.
const AIR_HU: f64 = -1000.0;
/// Slices this far apart, and over twice their thickness, have others missing between them.
const WIDEST_GAP_MM: f64 = 15.0;

/// One file of a series.
pub(super) struct Member {
    pub path: PathBuf,
    /// What messages call it. That is its place, because its name may hold the patient's.
    place: Option<String>,
}

impl Member {
    pub fn alone(path: &Path) -> Self {
        Self { path: path.to_owned(), place: None }
    }

    pub fn among(path: &Path, index: usize, files: usize) -> Self {
        let place = format!("DICOM file {} of {files}, in the order of their names", index + 1);
        Self { path: path.to_owned(), place: Some(place) }
    }

    fn blame(&self, error: Error) -> Error {
        match &self.place {
            Some(place) => error.in_file(place.as_ref()),
            None => error,
        }
    }

    pub fn open(&self, extent: Extent) -> Result<DefaultDicomObject> {
        file::open(&self.path, extent).map_err(|error| self.blame(error))
    }
}

/// Files that make one volume, before their pixels are read.
pub(crate) struct Series {
    pub(super) members: Vec<Member>,
    pub(super) first_position: Vec<String>,
    /// The number that viewers list it by.
    pub number: Option<i64>,
    pub frame_of_reference: Option<String>,
    pub is_ct: bool,
    /// Whether its slices lie across the patient, rather than along.
    pub is_transaxial: bool,
    /// In the first file.
    voxels: f64,
}

/// One file's frames.
struct Part {
    volume: Volume,
    /// If the file says where they are.
    frames: Option<Vec<Placement>>,
}

/// One frame, and where it is.
struct Slice<'a> {
    values: ArrayView2<'a, f64>,
    placement: Placement,
}

impl Series {
    pub(super) fn new(first: Item, members: Vec<Member>) -> Self {
        let plane = first.of_frame(0, tags::PLANE_ORIENTATION_SEQUENCE);
        let cosines = plane.array::<6>(tags::IMAGE_ORIENTATION_PATIENT).ok().flatten();
        Self {
            members,
            first_position: first.words(tags::IMAGE_POSITION_PATIENT),
            number: first.word(tags::SERIES_NUMBER).and_then(|number| number.parse().ok()),
            frame_of_reference: first.word(tags::FRAME_OF_REFERENCE_UID),
            is_ct: first.word(tags::MODALITY).as_deref() == Some("CT"),
            is_transaxial: cosines.is_none_or(|cosines| cosines[2].hypot(cosines[5]) < 0.6),
            voxels: pixels::shape(first)
                .map_or(0.0, |shape| shape.iter().map(|&side| side as f64).product()),
        }
    }

    /// What a message calls it.
    pub fn label(&self) -> String {
        let number = self.number.map_or("with no number".into(), |number| number.to_string());
        match self.members.len() {
            1 => format!("series {number}, in 1 file"),
            files => format!("series {number}, in {files} files"),
        }
    }

    pub fn read(&self) -> Result<Volume> {
        // Each slice is held twice in f64.
        memory::require(16.0 * self.voxels * self.members.len() as f64, "the series")?;
        let read = |member: &Member| {
            let object = member.open(Extent::Whole)?;
            self.read_part(&object).map_err(|error| member.blame(error))
        };
        let parts: Vec<Result<Part>> = self.members.par_iter().map(read).collect();
        let mut parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
        if let [Part { frames: None, .. }] = parts[..] {
            return Ok(parts.swap_remove(0).volume);
        }

        let mut slices = Vec::new();
        for Part { volume, frames } in &parts {
            let Some(frames) = frames else { fail!(Input, "one of its files has no position") };
            let placed = volume.values.outer_iter().zip(frames);
            slices.extend(placed.map(|(values, &placement)| Slice { values, placement }));
        }
        // One file may be indexed by its frames, so their order is kept if it is a true one.
        if parts.len() > 1 || even_step(&slices).is_none() {
            let normal = slices[0].normal();
            let height = |slice: &Slice| slice.placement.origin_mm.dot(&normal);
            slices.sort_by(|a, b| height(a).total_cmp(&height(b)));
        }
        let (values, placement) = stack(&slices)?;
        Ok(Volume {
            values,
            placement: Some(placement),
            voxel_mm: Some([0, 1, 2].map(|axis| placement.steps_mm.column(axis).norm())),
            ..parts.swap_remove(0).volume
        })
    }

    fn read_part(&self, object: &DefaultDicomObject) -> Result<Part> {
        let file = Item(object);
        let beam = file.of_frame(0, tags::CTX_RAY_DETAILS_SEQUENCE);
        let mut volume = Volume {
            values: pixels::read(object, if self.is_ct { AIR_HU } else { 0.0 })?,
            frame_of_reference: self.frame_of_reference.clone(),
            ct_kilovolts: beam.number(tags::KVP)?.filter(|&kilovolts| kilovolts > 0.0),
            ..Volume::default()
        };
        writers::mend_volume(file, &mut volume)?;
        let frames = place_frames(file, volume.values.dim().0)?;
        if frames.is_none() {
            let [row_mm, column_mm] = file.required(tags::PIXEL_SPACING)?;
            let slice_mm = file.number(tags::SPACING_BETWEEN_SLICES)?;
            volume.voxel_mm = slice_mm.map(|slice_mm| [column_mm, row_mm, slice_mm.abs()]);
        }
        if file.word(tags::SOFTWARE_VERSIONS).is_some_and(|name| name.starts_with("recon ")) {
            volume.coordinates = Coordinates::Ours;
        }
        Ok(Part { volume, frames })
    }
}

/// Where each frame is. Only an NM image may leave that unsaid.
fn place_frames(file: Item, frames: usize) -> Result<Option<Vec<Placement>>> {
    let detector = file
        .items(tags::DETECTOR_INFORMATION_SEQUENCE)
        .next()
        .filter(|_| file.word(tags::IMAGE_POSITION_PATIENT).is_none());
    if detector.is_some_and(|detector| detector.word(tags::IMAGE_ORIENTATION_PATIENT).is_none()) {
        return Ok(None);
    }
    let is_enhanced = file.items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE).len() > 0;
    let place = |frame: usize| {
        let group = |tag| detector.unwrap_or(file.of_frame(frame, tag));
        let measures = file.of_frame(frame, tags::PIXEL_MEASURES_SEQUENCE);
        let [row_mm, column_mm] = measures.required(tags::PIXEL_SPACING)?;
        let cosines: [f64; 6] =
            group(tags::PLANE_ORIENTATION_SEQUENCE).required(tags::IMAGE_ORIENTATION_PATIENT)?;
        let [across, down] =
            [0, 3].map(|first| Vector3::from_row_slice(&cosines[first..first + 3]));

        // In NM its sign says on which side of the first slice the others are.
        let spacing = measures.number(tags::SPACING_BETWEEN_SLICES)?.filter(|&step| step != 0.0);
        ensure!(
            spacing.is_some() || frames == 1 || is_enhanced,
            Input,
            "it has no SpacingBetweenSlices"
        );
        let thickness = measures.number(tags::SLICE_THICKNESS)?.filter(|&size| size > 0.0);
        let step = across.cross(&down) * spacing.or(thickness).unwrap_or(1.0);
        let position =
            group(tags::PLANE_POSITION_SEQUENCE).required(tags::IMAGE_POSITION_PATIENT)?;
        Ok(Placement {
            origin_mm: Vector3::from(position)
                + step * if is_enhanced { 0.0 } else { frame as f64 },
            steps_mm: Matrix3::from_columns(&[across * column_mm, down * row_mm, step]),
        })
    };
    (0..frames).map(place).collect::<Result<_>>().map(Some)
}

impl Slice<'_> {
    fn normal(&self) -> Vector3<f64> {
        self.placement.steps_mm.column(0).cross(&self.placement.steps_mm.column(1))
    }
}

/// The step from each slice to the next, if it is the same throughout.
fn even_step(slices: &[Slice]) -> Option<Vector3<f64>> {
    let [first, .., last] = slices else {
        return Some(slices[0].placement.steps_mm.column(2).into());
    };
    let origin = first.placement.origin_mm;
    let step = (last.placement.origin_mm - origin) / (slices.len() - 1) as f64;
    let is_in_place = |(index, slice): (usize, &Slice)| {
        (slice.placement.origin_mm - origin - step * index as f64).norm() < 0.1 * step.norm()
    };
    slices.iter().enumerate().all(is_in_place).then_some(step)
}

/// One array of slices that are in order. Uneven ones are interpolated to their finest spacing.
fn stack(slices: &[Slice]) -> Result<(Array3<f64>, Placement)> {
    let mut placement = slices[0].placement;
    let (rows, columns) = slices[0].values.dim();
    let is_alike = |slice: &Slice| {
        slice.values.dim() == (rows, columns)
            && (slice.placement.steps_mm - placement.steps_mm).columns(0, 2).amax() < 1e-3
    };
    ensure!(slices.iter().all(is_alike), Input, "its slices differ in size or orientation");
    if let Some(step) = even_step(slices) {
        placement.steps_mm.set_column(2, &step);
        let views = Vec::from_iter(slices.iter().map(|slice| slice.values));
        return Ok((ndarray::stack(Axis(0), &views).map_err(Error::input)?, placement));
    }

    let offset = |slice: &Slice| slice.placement.origin_mm - placement.origin_mm;
    let whole = offset(&slices[slices.len() - 1]);
    let heights = Vec::from_iter(slices.iter().map(|slice| offset(slice).norm()));
    let mut finest = f64::INFINITY;
    for ([low, high], [lower, upper]) in heights.array_windows().zip(slices.array_windows()) {
        let gap = high - low;
        ensure!(
            gap > 1e-3,
            Input,
            "it has two different slices at one position, as if it were two scans: put the one to use in a folder of its own"
        );
        let thickness =
            [lower, upper].map(|slice| slice.placement.steps_mm.column(2).norm()).iter().sum();
        ensure!(
            gap <= WIDEST_GAP_MM.max(thickness),
            Input,
            "slices are missing: two neighbours are {} mm apart, {} mm from its first slice; export the whole series again",
            three_digits(gap),
            three_digits(*low)
        );
        finest = finest.min(gap);
    }
    ensure!(
        slices.iter().all(|slice| offset(slice).cross(&whole).norm() < whole.norm()),
        Input,
        "its slices do not lie along one line"
    );

    let steps = ((whole.norm() / finest).round() as usize).min(4 * slices.len());
    memory::require(8.0 * (steps + 1) as f64 * (rows * columns) as f64, "the series")?;
    let mut values = Array3::zeros((steps + 1, rows, columns));
    values.outer_iter_mut().into_par_iter().enumerate().for_each(|(index, plane)| {
        let height = whole.norm() * index as f64 / steps as f64;
        let above = heights.partition_point(|&own| own < height).clamp(1, slices.len() - 1);
        let share = (height - heights[above - 1]) / (heights[above] - heights[above - 1]);
        Zip::from(plane)
            .and(slices[above - 1].values)
            .and(slices[above].values)
            .for_each(|value, lower, upper| *value = lower + share * (upper - lower));
    });
    placement.steps_mm.set_column(2, &(whole / steps as f64));
    Ok((values, placement))
}
