//! Tomographic NM frames (PS3.3, C.8.4), in the order of their vectors.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use dicom_core::Tag;
use dicom_dictionary_std::tags;
use nalgebra::Vector3;
use ndarray::{Array3, Axis};

use super::{Item, Source, name, open};
use crate::error::{Result, ensure, fail};
use crate::geometry::{SpectCamera, SpectView};
use crate::io::study::{Acquisition, Direction, Scanner, Stated, Window};

const USUAL_WAY: &str = "if its frames are the usual way round (seen from the detector, head at the top), add --ignore-orientation";

pub(in crate::io) fn read_acquisition(path: &Path, stated: &Stated) -> Result<Acquisition> {
    let mut object = open(path)?.into_inner();
    let file = Item(&object);
    refuse_other_studies(file)?;
    let (heads, rotations) = (
        file.items(tags::DETECTOR_INFORMATION_SEQUENCE),
        file.items(tags::ROTATION_INFORMATION_SEQUENCE),
    );
    ensure!(
        !heads.is_empty() && !rotations.is_empty(),
        Input,
        "it does not describe its detectors and rotations"
    );
    let mut windows = file
        .items(tags::ENERGY_WINDOW_INFORMATION_SEQUENCE)
        .into_iter()
        .map(window)
        .collect::<Result<Vec<_>>>()?;
    windows.resize(windows.len().max(1), Window::default());

    let pixels = file.pixels()?;
    let (frames, rows, bins) = pixels.dim();
    let order = Order::new(file, frames, [windows.len(), heads.len(), rotations.len()])?;
    SpectCamera::check_size(order.views.len(), rows, bins)?;
    let [row_mm, bin_mm] = file.required(tags::PIXEL_SPACING)?;
    let radii = |items: &[Item]| {
        items.iter().map(|item| item.numbers(tags::RADIAL_POSITION)).collect::<Result<_>>()
    };
    let orbit = Orbit {
        radii: [radii(&heads)?, radii(&rotations)?],
        lengths: order.lengths(&rotations)?,
        heads,
        rotations,
        stated: *stated,
        is_centred: file.words(tags::CORRECTED_IMAGE).iter().any(|word| word == "COR"),
    };
    orbit.refuse_table_motion()?;

    let mut counts = vec![Array3::zeros((order.views.len(), rows, bins)); windows.len()];
    let (mut views, mut durations_s) = (Vec::new(), Vec::new());
    for (number, &[head, rotation, view]) in order.views.iter().enumerate() {
        let [mirrors_rows, mirrors_bins] = orbit.mirroring(head)?;
        for (window, counts) in counts.iter_mut().enumerate() {
            let mut frame =
                pixels.index_axis(Axis(0), order.frames[&[window, head, rotation, view]]);
            // Row 0 is usually toward the head, and our slice 0 is toward the feet.
            [(0, !mirrors_rows), (1, mirrors_bins)]
                .into_iter()
                .filter(|flip| flip.1)
                .for_each(|(axis, _)| frame.invert_axis(Axis(axis)));
            counts.index_axis_mut(Axis(0), number).assign(&frame);
        }
        let view = orbit.view(head, rotation, view)?;
        views.push(SpectView {
            offset_mm: if mirrors_bins { -view.offset_mm } else { view.offset_mm },
            ..view
        });
        durations_s.push(
            orbit.rotations[rotation]
                .number(tags::ACTUAL_FRAME_DURATION)?
                .filter(|&ms| ms > 0.0)
                .map(|ms| ms / 1000.0),
        );
    }
    let camera = SpectCamera { views, rows, bins, row_mm, bin_mm, padding: 0, padded_rows: [0; 2] };
    camera.validate()?;
    let axis_mm = orbit.axis_mm(&camera)?;
    let is_mirrored = |&head: &usize| orbit.mirroring(head).is_ok_and(|[rows, bins]| rows != bins);
    let mirrored = |head: usize| {
        format!(
            "by its ImageOrientationPatient, head {}'s frames are mirror images, and they are read so; {USUAL_WAY}",
            head + 1
        )
    };
    let mut remarks = Vec::from_iter((0..orbit.heads.len()).filter(is_mirrored).map(mirrored));
    let is_placed =
        orbit.heads.iter().any(|head| head.word(tags::IMAGE_POSITION_PATIENT).is_some());
    remarks.extend((!is_placed).then(|| {
        "it has no ImagePositionPatient, so the image is centred on 0 and may not overlay a CT"
            .into()
    }));
    object.remove_element(tags::PIXEL_DATA);
    Ok(Acquisition {
        scanner: Scanner::Spect(camera),
        windows,
        counts,
        durations_s: durations_s.into_iter().collect(),
        axis_mm,
        source: Some(Source(object)),
        remarks,
    })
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
        let collimator = match head.word(tags::COLLIMATOR_TYPE).as_deref() {
            None | Some("PARA" | "UNKN") => continue,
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

/// Which frame is which. Everything counts from 0.
struct Order {
    /// From `[window, head, rotation, view]`.
    frames: BTreeMap<[usize; 4], usize>,
    /// Each `[head, rotation, view]`.
    views: Vec<[usize; 3]>,
}

impl Order {
    fn new(file: Item, count: usize, [windows, heads, rotations]: [usize; 3]) -> Result<Self> {
        let vector = |tag: Tag, limit: usize| {
            let mut values = file.numbers(tag)?;
            if values.is_empty() && limit == 1 {
                values.resize(count, 1.0);
            }
            ensure!(
                values.len() == count,
                Input,
                "its frame counts disagree: it has {count} frames, and {} entries in its {}",
                values.len(),
                name(tag)
            );
            ensure!(
                values.iter().all(|value| (1.0..=limit as f64).contains(value)),
                Input,
                "its {} goes outside 1 to {limit}",
                name(tag)
            );
            Ok(values)
        };
        let vectors = [
            vector(tags::ENERGY_WINDOW_VECTOR, windows)?,
            vector(tags::DETECTOR_VECTOR, heads)?,
            vector(tags::ROTATION_VECTOR, rotations)?,
            vector(tags::ANGULAR_VIEW_VECTOR, count)?,
        ];
        let frames: BTreeMap<_, _> = (0..count)
            .map(|frame| (vectors.each_ref().map(|vector| vector[frame] as usize - 1), frame))
            .collect();
        let views = Vec::from_iter(BTreeSet::from_iter(frames.keys().map(|&[_, view @ ..]| view)));
        ensure!(
            frames.len() == count && views.len() * windows == count,
            Input,
            "its frame counts disagree: {count} frames are not {} views in each of {windows} windows",
            views.len()
        );
        Ok(Self { frames, views })
    }

    /// The views in each rotation, which every head that takes part must have.
    fn lengths(&self, rotations: &[Item]) -> Result<Vec<usize>> {
        let mut lengths = vec![0; rotations.len()];
        for sweep in self.views.chunk_by(|a, b| a[..2] == b[..2]) {
            let (rotation, found) = (sweep[0][1], sweep.len());
            let stated = rotations[rotation]
                .number(tags::NUMBER_OF_FRAMES_IN_ROTATION)?
                .map_or(found, |frames| frames as usize);
            ensure!(
                stated == found && sweep[found - 1][2] + 1 == found,
                Input,
                "its frame counts disagree: a rotation should have {stated} views, and has {found}"
            );
            lengths[rotation] = found;
        }
        Ok(lengths)
    }
}

#[derive(Clone)]
struct Orbit<'a> {
    heads: Vec<Item<'a>>,
    rotations: Vec<Item<'a>>,
    lengths: Vec<usize>,
    /// The RadialPositions of each head, and of each rotation.
    radii: [Vec<Vec<f64>>; 2],
    stated: Stated,
    /// Whether the frames have been corrected for the centre of rotation.
    is_centred: bool,
}

impl Orbit<'_> {
    fn refuse_table_motion(&self) -> Result<()> {
        for (tag, rotation) in [tags::TABLE_TRAVERSE, tags::TABLE_HEIGHT]
            .into_iter()
            .flat_map(|tag| self.rotations.iter().map(move |rotation| (tag, rotation)))
        {
            let moved = rotation
                .number(tag)?
                .zip(self.rotations[0].number(tag)?)
                .is_some_and(|(a, b)| (a - b).abs() > 0.5);
            ensure!(
                !moved,
                Input,
                "its rotations are at different table positions, which is not supported"
            );
        }
        Ok(())
    }

    /// The directions in which a head's first frame's columns and rows rise.
    fn frame_axes(&self, head: usize) -> Result<Option<[Vector3<f64>; 2]>> {
        let cosines = self.heads[head].array::<6>(tags::IMAGE_ORIENTATION_PATIENT)?;
        Ok(cosines
            .map(|cosines| [0, 3].map(|first| Vector3::from_row_slice(&cosines[first..first + 3]))))
    }

    /// The standard gives the start angle for each rotation, and vendors for each head.
    fn start_deg(&self, head: usize, rotation: usize) -> Result<f64> {
        let [of_head, of_first_head, of_rotation, of_first_rotation] =
            [self.heads[head], self.heads[0], self.rotations[rotation], self.rotations[0]]
                .map(|item| item.number(tags::START_ANGLE));
        let (of_first_head, of_first_rotation) = (of_first_head?, of_first_rotation?);
        let Some(first) = self.stated.start_deg.or(of_first_head).or(of_first_rotation) else {
            fail!(Input, "it has no StartAngle: add --start-angle DEG")
        };
        let bearing = |[across, _]: [Vector3<f64>; 2]| f64::atan2(across.y, -across.x).to_degrees();
        let by_frames = self
            .frame_axes(head)?
            .zip(self.frame_axes(0)?)
            .map(|(own, first)| bearing(own) - bearing(first))
            .filter(|turn| turn.abs() > 1.0);
        let head_turn = of_head?
            .zip(of_first_head.or(of_first_rotation))
            .map(|(own, first)| own - first)
            .or(by_frames)
            .or((head == 0).then_some(0.0));
        let Some(head_turn) = head_turn else {
            fail!(Input, "it does not say at what angle head {} starts", head + 1)
        };
        let rotation_turn = of_rotation?
            .zip(of_first_rotation)
            .map(|(own, first)| own - first)
            .or((rotation == 0).then_some(0.0));
        let Some(rotation_turn) = rotation_turn else {
            fail!(Input, "it does not say at what angle rotation {} starts", rotation + 1)
        };
        Ok(first + head_turn + rotation_turn)
    }

    /// A head's start angle as the file has it, which is what its frames' coordinates go with.
    fn own_start_deg(&self, head: usize) -> Result<f64> {
        Self { stated: Stated::default(), ..self.clone() }
            .start_deg(head, 0)
            .or_else(|_| self.start_deg(head, 0))
    }

    /// Whether a head's rows, and its columns, run against the usual way.
    fn mirroring(&self, head: usize) -> Result<[bool; 2]> {
        let Some([across, down]) =
            self.frame_axes(head)?.filter(|_| !self.stated.ignores_orientation)
        else {
            return Ok([false; 2]);
        };
        let (sin, cos) = self.own_start_deg(head)?.to_radians().sin_cos();
        let agreements = [-down.z, across.dot(&Vector3::new(-cos, sin, 0.0))];
        // Some cameras write one orientation for every head, and taking it at its word would mirror one.
        let is_copied = head > 0
            && self.frame_axes(0)? == Some([across, down])
            && (self.start_deg(head, 0)? - self.start_deg(0, 0)?).abs() > 1.0;
        ensure!(
            agreements.iter().all(|agreement| agreement.abs() > 0.95) && !is_copied,
            Input,
            "the ImageOrientationPatient of head {} does not fit its start angle: {USUAL_WAY}",
            head + 1
        );
        Ok(agreements.map(|agreement| agreement < 0.0))
    }

    fn view(&self, head: usize, rotation: usize, view: usize) -> Result<SpectView> {
        let (sweep, length) = (self.rotations[rotation], self.lengths[rotation]);
        let sign = Direction::sign(
            self.stated.direction,
            sweep.word(tags::ROTATION_DIRECTION).as_deref(),
        )?;
        let per_view = |arc: f64| arc / length as f64;
        let step = self
            .stated
            .arc_deg
            .map(per_view)
            .or(sweep.number(tags::ANGULAR_STEP)?)
            .or(sweep.number(tags::SCAN_ARC)?.map(per_view));
        let Some(step) = step.filter(|&step| step > 0.0) else {
            fail!(Input, "it has no positive AngularStep: add --arc DEG")
        };

        let [of_heads, of_rotations] = &self.radii;
        let radii =
            if of_heads[head].is_empty() { &of_rotations[rotation] } else { &of_heads[head] };
        let radius_mm = match (self.stated.radius_mm, radii.len()) {
            (Some(radius), _) => radius,
            (None, 0) => fail!(Input, "it gives no orbit radius: add --radius MM"),
            (None, 1) => radii[0],
            (None, count) if count == length => radii[view],
            (None, count) if count == self.lengths.iter().sum::<usize>() => {
                radii[self.lengths[..rotation].iter().sum::<usize>() + view]
            }
            (None, count) => fail!(
                Input,
                "it has {count} RadialPositions for {length} views: --radius MM gives one for all"
            ),
        };
        let offset_mm = self.heads[head]
            .number(tags::CENTER_OF_ROTATION_OFFSET)?
            .filter(|_| !self.is_centred)
            .unwrap_or(0.0);
        Ok(SpectView {
            angle_deg: self.start_deg(head, rotation)? + sign * step * view as f64,
            radius_mm,
            offset_mm,
        })
    }

    /// The middle of the first frames is on the axis, or on the collimator's face.
    fn axis_mm(&self, camera: &SpectCamera) -> Result<[f64; 3]> {
        let (half_width, half_height) = (
            0.5 * (camera.bins - 1) as f64 * camera.bin_mm,
            0.5 * (camera.rows - 1) as f64 * camera.row_mm,
        );
        let mut middles: Vec<Vector3<f64>> = Vec::new();
        for head in 0..self.heads.len() {
            let Some(corner) = self.heads[head].array(tags::IMAGE_POSITION_PATIENT)? else {
                continue;
            };
            let (sin, cos) = self.own_start_deg(head)?.to_radians().sin_cos();
            let usual = [Vector3::new(-cos, sin, 0.0), -Vector3::z()];
            let is_real =
                |axes: &[Vector3<f64>; 2]| axes.iter().all(|axis| (axis.norm() - 1.0).abs() < 0.01);
            let [across, down] = self.frame_axes(head)?.filter(is_real).unwrap_or(usual);
            let middle = Vector3::from(corner) + across * half_width + down * half_height;
            let radii = [
                self.heads[head].numbers(tags::RADIAL_POSITION)?,
                self.rotations[0].numbers(tags::RADIAL_POSITION)?,
            ]
            .concat();
            let face = Vector3::new(sin, cos, 0.0) * *radii.first().unwrap_or(&0.0);
            middles.push(if (middle - face).xy().norm() < 1.0 { middle - face } else { middle });
        }
        let Some(&first) = middles.first() else { return Ok([0.0, 0.0, -half_height]) };
        ensure!(
            middles.iter().all(|middle| (middle.z - first.z).abs() < 0.5 * camera.row_mm)
                || self.stated.ignores_orientation,
            Input,
            "its heads are at different positions along the table: {USUAL_WAY}"
        );
        // Heads that give one corner for all do not agree on the middle, and then the first speaks.
        let mean = middles.iter().sum::<Vector3<f64>>() / middles.len() as f64;
        let axis = if self.stated.ignores_orientation { first } else { mean };
        Ok([axis.x, axis.y, axis.z - half_height])
    }
}
