//! Where each head is in each view, and where their axis lies in the patient.

use dicom_dictionary_std::tags;
use nalgebra::Vector3;

use super::item::Item;
use super::order::Order;
use super::writers::Habits;
use crate::error::{Result, ensure, fail};
use crate::geometry::{SpectCamera, SpectView};
use crate::io::study::{Direction, Stated};

pub(super) const USUAL_WAY: &str = "if its frames are the usual way round (seen from the detector, head at the top), add --ignore-orientation";
/// Over a radius of 200 mm, this moves a ray by less than a row.
const MOST_TILT_DEG: f64 = 1.0;

#[derive(Clone)]
pub(super) struct Orbit<'a> {
    pub heads: Vec<Item<'a>>,
    pub rotations: Vec<Item<'a>>,
    habits: &'a Habits,
    /// The views in each rotation.
    lengths: Vec<usize>,
    /// The RadialPositions of each head, and of each rotation.
    radii: [Vec<Vec<f64>>; 2],
    stated: Stated,
    /// Whether the frames have been corrected for the centre of rotation.
    is_centred: bool,
}

impl<'a> Orbit<'a> {
    pub fn new(file: Item<'a>, order: &Order, habits: &'a Habits, stated: Stated) -> Result<Self> {
        let heads = Vec::from_iter(file.items(tags::DETECTOR_INFORMATION_SEQUENCE));
        let rotations = Vec::from_iter(file.items(tags::ROTATION_INFORMATION_SEQUENCE));
        let radii = |items: &[Item]| {
            items.iter().map(|item| item.numbers(tags::RADIAL_POSITION)).collect::<Result<_>>()
        };
        let orbit = Self {
            radii: [radii(&heads)?, radii(&rotations)?],
            lengths: order.lengths(&rotations)?,
            heads,
            rotations,
            habits,
            stated,
            is_centred: file.lists(tags::CORRECTED_IMAGE, "COR"),
        };
        orbit.refuse_table_motion()?;
        orbit.refuse_tilt()?;
        Ok(orbit)
    }

    fn refuse_tilt(&self) -> Result<()> {
        for (number, head) in self.heads.iter().enumerate() {
            let stated = head.number(tags::GANTRY_DETECTOR_TILT)?.unwrap_or(0.0).abs();
            let axes = self.frame_axes(number)?.filter(|_| !self.stated.ignores_orientation);
            let shown = axes.map(|[_, down]| down.xy().norm().atan2(down.z.abs()).to_degrees());
            // Rows that are far from the axis' direction are a wrong orientation, and not a tilt.
            let tilt = stated.max(shown.filter(|&tilt| tilt < 45.0).unwrap_or(0.0));
            ensure!(
                tilt <= MOST_TILT_DEG,
                Input,
                "head {} is tilted by {tilt:.1}°, and only heads that are parallel to the axis are supported",
                number + 1
            );
        }
        Ok(())
    }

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
    pub fn mirroring(&self, head: usize) -> Result<[bool; 2]> {
        let Some([across, down]) =
            self.frame_axes(head)?.filter(|_| !self.stated.ignores_orientation)
        else {
            return Ok([false; 2]);
        };
        if self.habits.has_nominal_orientation && down.z < 0.95 {
            return Ok([false; 2]);
        }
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

    /// Every view, in the order of their frames.
    pub fn views(&self, order: &Order) -> Result<Vec<SpectView>> {
        let offsets = &self.habits.radius_offsets_mm;
        let mut views = Vec::new();
        for (number, &[head, rotation, view]) in order.views.iter().enumerate() {
            let offset_mm = match offsets.len() {
                count if count == 0 || self.stated.radius_mm.is_some() => 0.0,
                // The list may be repeated for each energy window.
                count if count.is_multiple_of(order.views.len()) => offsets[number],
                count if count == self.lengths[rotation] => offsets[view],
                count => fail!(
                    Input,
                    "it lists {count} radii for {} views: --radius MM gives one for all",
                    order.views.len()
                ),
            };
            let view = self.view(head, rotation, view)?;
            views.push(SpectView { radius_mm: view.radius_mm + offset_mm, ..view });
        }
        Ok(views)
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
            (None, 0) => SpectView::UNKNOWN_RADIUS,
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
            offset_mm: if self.mirroring(head)?[1] { -offset_mm } else { offset_mm },
        })
    }

    /// Where the axis meets the slice that is nearest the feet. By the standard, the middle of each
    /// head's first frame is on the axis, or on the collimator's face.
    pub fn axis_mm(&self, camera: &SpectCamera) -> Result<[f64; 3]> {
        let (half_width, half_height) = (
            0.5 * (camera.bins - 1) as f64 * camera.bin_mm,
            0.5 * (camera.rows - 1) as f64 * camera.row_mm,
        );
        if let Some(first_row) = self.habits.axis_mm {
            let [starts_at_feet, _] = self.mirroring(0)?;
            let drop = if starts_at_feet { 0.0 } else { 2.0 * half_height };
            return Ok([first_row.x, first_row.y, first_row.z - drop]);
        }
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
