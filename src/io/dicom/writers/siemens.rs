//! Siemens' Symbia cameras.

use dicom_core::Tag;
use dicom_dictionary_std::tags;
use nalgebra::Vector3;

use super::{Habits, Item, shared_position};
use crate::Result;
use crate::io::volume::Volume;

/// What the camera multiplied its own image by, to store it as whole numbers.
const SCALE: Tag = Tag(0x0033, 0x1038);

pub(super) fn habits(file: Item) -> Result<Habits> {
    let Some(position) = shared_position(file)?.filter(|position| position.xy().norm() < 1e-3)
    else {
        return Ok(Habits::default());
    };
    let rotation = file.items(tags::ROTATION_INFORMATION_SEQUENCE).next().unwrap_or(file);
    let height = rotation.number(tags::TABLE_HEIGHT)?.or(file.number(tags::TABLE_HEIGHT)?);
    let habit = match height {
        Some(_) => "Siemens: the axis is at x = 0 and y = −TableHeight",
        None => "Siemens: with no TableHeight the axis is put at y = 0, and may not overlay a CT",
    };
    Ok(Habits {
        axis_mm: Some(Vector3::new(0.0, -height.unwrap_or(0.0), position.z)),
        applied: vec![habit.into()],
        ..Habits::default()
    })
}

/// The private block's own name chooses this habit, because workstations replace `Manufacturer`.
pub(super) fn rescale(file: Item, volume: &mut Volume) -> Result<()> {
    let names = [Tag(SCALE.0, SCALE.1 >> 8), tags::MANUFACTURER].map(|tag| file.word(tag));
    let is_siemens = names.iter().flatten().any(|name| name.to_uppercase().contains("SIEMENS"));
    if !is_siemens || file.word(tags::MODALITY).as_deref() != Some("NM") {
        return Ok(());
    }
    let scales = file.private_numbers(SCALE, |bytes| f32::from_le_bytes(bytes).into())?;
    if let [scale] = scales[..]
        && scale.is_normal()
        && scale > 0.0
    {
        volume.values /= scale;
        volume.habits.push("Siemens: the values are divided by the private (0033,1038)".into());
    }
    Ok(())
}
