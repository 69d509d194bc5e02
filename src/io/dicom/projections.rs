//! Tomographic NM frames (PS3.3, C.8.4), in the order of their vectors.

use std::path::Path;

use dicom_dictionary_std::tags;
use ndarray::{Array3, Axis};

use super::file::{self, Extent};
use super::item::Item;
use super::orbit::{Orbit, USUAL_WAY};
use super::order::Order;
use super::{Source, pixels, writers};
use crate::error::{Result, ensure, fail};
use crate::geometry::{PatientAxes, SpectCamera};
use crate::io::study::{Acquisition, Corrected, Scanner, Stated, Window};

/// A focus farther than this is a maker's way of writing that there is none.
const FARTHEST_FOCUS_MM: f64 = 9000.0;

pub(in crate::io) fn read_acquisition(path: &Path, stated: &Stated) -> Result<Acquisition> {
    let object = file::open(path, Extent::Whole)?;
    let file = Item(&object);
    refuse_other_studies(file)?;
    let heads = file.items(tags::DETECTOR_INFORMATION_SEQUENCE).len();
    let rotations = file.items(tags::ROTATION_INFORMATION_SEQUENCE).len();
    ensure!(heads > 0 && rotations > 0, Input, "it does not describe its detectors and rotations");
    let mut windows = file
        .items(tags::ENERGY_WINDOW_INFORMATION_SEQUENCE)
        .map(window)
        .collect::<Result<Vec<_>>>()?;
    windows.resize(windows.len().max(1), Window::default());

    let pixels = pixels::read(&object, 0.0)?;
    let (frames, rows, bins) = pixels.dim();
    let order = Order::new(file, frames, [windows.len(), heads, rotations])?;
    SpectCamera::check_size(order.views.len(), rows, bins)?;
    let habits = writers::habits(file)?;
    let orbit = Orbit::new(file, &order, &habits, *stated)?;
    let [row_mm, bin_mm] = file.required(tags::PIXEL_SPACING)?;
    let camera = SpectCamera::new(orbit.views(&order)?, [rows, bins], [row_mm, bin_mm]);
    camera.validate()?;

    let mut counts = vec![Array3::zeros((order.views.len(), rows, bins)); windows.len()];
    let mut durations_s = Vec::new();
    for (number, &[head, rotation, view]) in order.views.iter().enumerate() {
        let [mirrors_rows, mirrors_bins] = orbit.mirroring(head)?;
        for (window, counts) in counts.iter_mut().enumerate() {
            let mut frame =
                pixels.index_axis(Axis(0), order.frames[&[window, head, rotation, view]]);
            // Row 0 is usually toward the head, and our slice 0 is toward the feet.
            if !mirrors_rows {
                frame.invert_axis(Axis(0));
            }
            if mirrors_bins {
                frame.invert_axis(Axis(1));
            }
            counts.index_axis_mut(Axis(0), number).assign(&frame);
        }
        let milliseconds = orbit.rotations[rotation].number(tags::ACTUAL_FRAME_DURATION)?;
        durations_s.push(milliseconds.filter(|&ms| ms > 0.0).map(|ms| ms / 1000.0));
    }

    let mut acquisition = Acquisition {
        windows,
        counts,
        durations_s: durations_s.into_iter().collect(),
        axis_mm: orbit.axis_mm(&camera)?,
        patient_axes: Some(PatientAxes::SAME),
        corrected: Corrected {
            attenuation: file.lists(tags::CORRECTED_IMAGE, "ATTN"),
            scatter: file.lists(tags::CORRECTED_IMAGE, "SCAT"),
            ..Corrected::default()
        },
        remarks: remarks(&orbit),
        habits: habits.applied.clone(),
        ..Acquisition::of(Scanner::Spect(camera))
    };
    let mut attributes = object.into_inner();
    attributes.remove_element(tags::PIXEL_DATA);
    acquisition.source = Some(Source(attributes));
    Ok(acquisition)
}

fn remarks(orbit: &Orbit) -> Vec<String> {
    let mut remarks = Vec::new();
    for head in 0..orbit.heads.len() {
        if orbit.mirroring(head).is_ok_and(|[rows, bins]| rows != bins) {
            remarks.push(format!(
                "by its ImageOrientationPatient, head {}'s frames are mirror images, and they are read so; {USUAL_WAY}",
                head + 1
            ));
        }
    }
    if orbit.heads.iter().all(|head| head.word(tags::IMAGE_POSITION_PATIENT).is_none()) {
        remarks.push(
            "it has no ImagePositionPatient, so the image is centred on 0 and may not overlay a CT"
                .into(),
        );
    }
    remarks
}

fn refuse_other_studies(file: Item) -> Result<()> {
    ensure!(
        file.word(tags::MODALITY).as_deref() == Some("NM"),
        Input,
        "its modality is not NM, so it is no SPECT scan"
    );
    let kinds = file.words(tags::IMAGE_TYPE);
    match kinds.get(2).map_or("", String::as_str) {
        "TOMO" => {}
        "RECON TOMO" | "RECON GATED TOMO" => fail!(Input, "it is already reconstructed"),
        "GATED" | "GATED TOMO" => fail!(Input, "it is a gated study, which is not supported"),
        "STATIC" | "DYNAMIC" | "WHOLE BODY" => {
            fail!(Input, "it is a planar study, not a tomographic one")
        }
        _ => fail!(Input, "its ImageType is not TOMO"),
    }
    ensure!(
        kinds.get(3).is_none_or(|kind| kind != "TRANSMISSION"),
        Input,
        "it is a transmission scan"
    );
    for head in file.items(tags::DETECTOR_INFORMATION_SEQUENCE) {
        let is_focus = |distance: &f64| (1.5..FARTHEST_FOCUS_MM).contains(&distance.abs());
        let collimator = match head.word(tags::COLLIMATOR_TYPE).as_deref() {
            Some("PARA") => continue,
            None | Some("UNKN") if head.numbers(tags::FOCAL_DISTANCE)?.iter().any(is_focus) => {
                "focused, by its FocalDistance"
            }
            None | Some("UNKN") => continue,
            Some("FANB") => "fan-beam",
            Some("PINH") => "pinhole",
            Some("CONE") => "cone-beam",
            Some(_) => "not parallel-hole",
        };
        fail!(Input, "its collimator is {collimator}, and only parallel holes are supported");
    }
    Ok(())
}

fn window(item: Item) -> Result<Window> {
    let mut ranges_kev = Vec::new();
    for range in item.items(tags::ENERGY_WINDOW_RANGE_SEQUENCE) {
        let limits = range
            .number(tags::ENERGY_WINDOW_LOWER_LIMIT)?
            .zip(range.number(tags::ENERGY_WINDOW_UPPER_LIMIT)?);
        ranges_kev.extend(limits.filter(|(low, high)| low < high).map(<[f64; 2]>::from));
    }
    Ok(Window { ranges_kev })
}
