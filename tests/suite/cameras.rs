//! Writes DICOM as cameras do, for the tests of studies.

use dicom_core::value::{DataSetSequence, PrimitiveValue};
use dicom_core::{Tag, VR};
use dicom_dictionary_std::tags;
use dicom_object::mem::InMemElement;
use dicom_object::{DefaultDicomObject, InMemDicomObject};
use ndarray::{Array3, ArrayD, s};

use crate::support::*;

pub const DICOM: &str = "@scans/spect-dicom/scan.dcm";

pub fn source() -> DefaultDicomObject {
    dicom_object::open_file(fixture("scans/spect-dicom/scan.dcm")).unwrap()
}

pub fn text(tag: Tag, value: impl ToString) -> InMemElement {
    use dicom_core::DataDictionary;
    let representation =
        dicom_dictionary_std::StandardDataDictionary.by_tag(tag).unwrap().vr.relaxed();
    InMemElement::new(tag, representation, PrimitiveValue::from(value.to_string()))
}

pub fn words(tag: Tag, values: impl IntoIterator<Item = usize>) -> InMemElement {
    InMemElement::new(
        tag,
        if tag == tags::PIXEL_DATA { VR::OW } else { VR::US },
        PrimitiveValue::U16(values.into_iter().map(|value| value as u16).collect()),
    )
}

pub fn items(tag: Tag, items: impl IntoIterator<Item = Vec<InMemElement>>) -> InMemElement {
    InMemElement::new(
        tag,
        VR::SQ,
        DataSetSequence::from(Vec::from_iter(
            items.into_iter().map(InMemDicomObject::from_element_iter),
        )),
    )
}

pub fn save(
    folder: &Folder,
    name: &str,
    mut object: DefaultDicomObject,
    changes: impl IntoIterator<Item = InMemElement>,
) {
    changes.into_iter().for_each(|change| drop(object.put(change)));
    object.write_to_file(folder.path(name)).unwrap();
}

/// How a camera took 24 views.
#[derive(Clone, Copy, Debug)]
pub struct Protocol {
    pub heads: usize,
    pub rotations: usize,
    pub sign: isize,
    /// Whether the start angles are the heads' own, as vendors write them.
    pub per_head: bool,
    /// Whether the frames' rows, and columns, run the other way.
    pub mirrored: [bool; 2],
}

/// Writes frames of 4 mm pixels at 30° + 15°·view as DICOM, last frame first. The first slice is at
/// z = −50, and the axis at x = 7, y = −11.
pub fn save_protocol(
    folder: &Folder,
    frames: &ArrayD<f64>,
    Protocol { heads, rotations, sign, per_head, mirrored }: Protocol,
) {
    let (length, rows, bins) = (24 / (heads * rotations), frames.shape()[1], frames.shape()[2]);
    let taken: Vec<_> = (0..24)
        .rev()
        .map(|frame| [frame / (rotations * length), frame / length % rotations, frame % length])
        .collect();
    let steps = |[head, rotation, view]: [usize; 3]| {
        sign * ((head * rotations + rotation) * length + view) as isize
    };
    let [down, across] = mirrored.map(|is_mirrored| if is_mirrored { -1 } else { 1 });
    let pixels = taken.iter().flat_map(|&frame| {
        frames
            .slice(s![steps(frame).rem_euclid(24), ..;-down, ..;across])
            .into_iter()
            .map(|&count| count as usize)
    });
    let start = |head, rotation| 30.0 + 15.0 * steps([head, rotation, 0]) as f64;
    let head = |head: usize| {
        let (sin, cos) = start(head, 0).to_radians().sin_cos();
        let (x, y, z, half) =
            (-cos * across as f64, sin * across as f64, -down as f64, 2.0 * (bins - 1) as f64);
        let corner =
            [7.0 - half * x, -11.0 - half * y, -50.0 + 2.0 * (rows - 1) as f64 * (1.0 - z)];
        let own = [text(tags::START_ANGLE, start(head, 0)), text(tags::RADIAL_POSITION, 70)];
        let frame = [
            text(tags::IMAGE_ORIENTATION_PATIENT, format!("{x:.6}\\{y:.6}\\0\\0\\0\\{z}")),
            text(tags::IMAGE_POSITION_PATIENT, corner.map(|part| format!("{part:.4}")).join("\\")),
        ];
        frame.into_iter().chain(own.into_iter().filter(|_| per_head)).collect()
    };
    let rotation = |rotation| {
        vec![
            text(tags::START_ANGLE, start(0, rotation)),
            text(tags::ANGULAR_STEP, 15),
            text(tags::ROTATION_DIRECTION, if sign > 0 { "CC" } else { "CW" }),
            text(
                tags::RADIAL_POSITION,
                vec![if per_head { "999" } else { "70" }; length].join("\\"),
            ),
            text(tags::ACTUAL_FRAME_DURATION, 10_000),
        ]
    };
    let vector = |tag, index: usize| words(tag, taken.iter().map(|frame| frame[index] + 1));
    save(
        folder,
        "scan.dcm",
        source(),
        [
            words(tags::PIXEL_DATA, pixels),
            words(tags::ROWS, [rows]),
            words(tags::COLUMNS, [bins]),
            text(tags::NUMBER_OF_FRAMES, 24),
            text(tags::PIXEL_SPACING, "4\\4"),
            words(tags::ENERGY_WINDOW_VECTOR, [1; 24]),
            vector(tags::DETECTOR_VECTOR, 0),
            vector(tags::ROTATION_VECTOR, 1),
            vector(tags::ANGULAR_VIEW_VECTOR, 2),
            items(tags::ENERGY_WINDOW_INFORMATION_SEQUENCE, [vec![]]),
            items(tags::DETECTOR_INFORMATION_SEQUENCE, (0..heads).map(head)),
            items(tags::ROTATION_INFORMATION_SEQUENCE, (0..rotations).map(rotation)),
        ],
    );
}

pub const MODEL: &str = "--mu mu.npy --psf-sigma 2,0.02 --iterations 25";
pub const SIMULATE: &str = "simulate --phantom truth.npy --radius 70 --pixel-size 4 --views 24 --start-angle 30 --mu mu.npy --psf-sigma 2,0.02";
pub const PLAIN: Protocol =
    Protocol { heads: 2, rotations: 1, sign: 1, per_head: true, mirrored: [false; 2] };

/// A folder with an off-centre source at `[2, 5, 13]` and an uneven attenuation map, and its frames.
pub fn scanned_source() -> (Folder, ArrayD<f64>) {
    let (folder, mut truth) = (Folder::new(), Array3::from_elem((7, 20, 20), 0.002));
    truth[[2, 5, 13]] = 1.0;
    folder.save("truth.npy", &truth);
    folder.save(
        "mu.npy",
        &Array3::from_shape_fn(truth.dim(), |(z, y, x)| 0.1 + 0.002 * (z + y + 2 * x) as f64),
    );
    let frames = folder.image(SIMULATE);
    (folder, frames)
}
