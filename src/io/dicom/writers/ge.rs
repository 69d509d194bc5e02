//! GE's Discovery and Infinia cameras.

use dicom_core::Tag;
use dicom_dictionary_std::tags;
use nalgebra::Vector3;

use super::{Habits, Item, shared_position};
use crate::error::{Result, ensure};

/// A private sequence, and in it three numbers for each view, of which the last is a radius' offset.
const ORBIT: Tag = Tag(0x0055, 0x1022);
const ORBIT_TRIPLES: Tag = Tag(0x0013, 0x101E);

pub(super) fn habits(file: Item) -> Result<Habits> {
    let mut habits = Habits::default();
    if let Some(corner) = shared_position(file)? {
        let [columns] = file.required(tags::COLUMNS)?;
        let [_, bin_mm] = file.required(tags::PIXEL_SPACING)?;
        let half_width = 0.5 * (columns - 1.0) * bin_mm;
        habits.axis_mm = Some(corner + Vector3::new(half_width, half_width, 0.0));
        habits.applied.push("GE: a head's position is the corner of the top slice".into());

        // That slice's columns run along x, wherever the head starts.
        let runs_along_x = |head: Item| {
            head.numbers(tags::IMAGE_ORIENTATION_PATIENT)
                .is_ok_and(|cosines| cosines.first().is_some_and(|&x| x > 0.9999))
        };
        habits.has_nominal_orientation =
            file.items(tags::DETECTOR_INFORMATION_SEQUENCE).all(runs_along_x);
    }

    for item in file.private_items(ORBIT)? {
        let triples = Item(&item).private_numbers(ORBIT_TRIPLES, f64::from_le_bytes)?;
        ensure!(triples.len().is_multiple_of(3), Input, "GE's list of its radii is cut off");
        habits.radius_offsets_mm.extend(triples.as_chunks().0.iter().map(|&[_, _, offset]| offset));
    }
    if !habits.radius_offsets_mm.is_empty() {
        habits
            .applied
            .push("GE: a private list has each view's offset from the mean radius".into());
    }
    Ok(habits)
}
