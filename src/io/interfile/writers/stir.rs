//! STIR's dialect, and where STIR takes an image to lie.

use nalgebra::Vector3;

use super::Header;
use crate::error::{Result, ensure};
use crate::geometry::{PatientAxes, Placement, VoxelGrid};
use crate::io::volume::Volume;

/// A patient's orientation and rotation, and which of PET's x, y and z then oppose the patient's.
const POSITIONS: [(&str, &str, [bool; 3]); 4] = [
    ("head_in", "supine", [false, false, true]),
    ("head_in", "prone", [true, true, true]),
    ("feet_in", "supine", [true, false, false]),
    ("feet_in", "prone", [false, true, false]),
];

pub(super) fn translate(header: &mut Header) -> Result<()> {
    apply_quantification_units(header)?;
    if header.is_image() {
        return Ok(());
    }
    if header.is_pet() {
        translate_pet(header);
    } else {
        // Its converter from DICOM writes a header for each window, with offsets into one file.
        header.habits.may_share_data_file = header.has("data offset in bytes")
            && header.count_or("number of energy windows", 1)? == 1
            && !header.window(1)?.ranges_kev.is_empty();
    }
    Ok(())
}

/// The key is another name for the scaling factor, and STIR writes both. Others put a unit there.
fn apply_quantification_units(header: &mut Header) -> Result<()> {
    let Ok(Some(units)) = header.number("quantification units") else { return Ok(()) };
    let factors = header.list("image scaling factor [1]")?;
    if units == 1.0 || header.has("NUD/rescale slope") {
        return Ok(());
    }
    ensure!(
        factors.iter().all(|&factor| factor == 1.0 || (factor / units - 1.0).abs() < 1e-5),
        Input,
        "its `quantification units` and its `image scaling factor` disagree"
    );
    header.set("image scaling factor [1]", [units]);
    header.note_habit("STIR: the values are multiplied by the `quantification units`");
    Ok(())
}

fn translate_pet(header: &mut Header) {
    if !header.has("applied corrections") {
        header.set("applied corrections", ["{arc correction}"]);
        header.note_habit("STIR: with no `applied corrections`, the data are arc-corrected");
    }
    let stated = [header.word("patient orientation"), header.word("patient rotation")];
    for (orientation, rotation, reversed) in POSITIONS {
        if stated == [orientation.replace('_', ""), rotation.into()] {
            header.habits.patient_axes = Some(PatientAxes { reversed });
            let toward = if reversed[2] { "feet" } else { "head" };
            header.note_habit(&format!(
                "STIR: for a patient {orientation} and {rotation}, z runs toward the {toward}"
            ));
        }
    }
}

/// The keys that tell STIR how a PET image's axes lie in the patient.
pub(in crate::io::interfile) fn position_keys(axes: PatientAxes) -> Option<String> {
    let (orientation, rotation, _) =
        POSITIONS.iter().find(|position| position.2 == axes.reversed)?;
    Some(format!("patient orientation := {orientation}\npatient rotation := {rotation}\n"))
}

/// Where STIR's projectors take an image to lie in a scan's `grid`, whatever its offsets say.
pub(in crate::io) fn place_image(
    volume: &Volume,
    grid: &VoxelGrid,
    is_pet: bool,
) -> Option<Placement> {
    let centred = grid.centred(volume.values.dim().into(), Vector3::from(volume.voxel_mm?));
    let Some(mut placement) = volume.placement else { return is_pet.then_some(centred) };
    if is_pet {
        if placement.origin_mm.z == 0.0 {
            placement.origin_mm.z = centred.origin_mm.z;
        }
        return Some(placement);
    }
    // For an even size it writes a first offset of −N·Δ/2, although its SPECT grid is centred.
    for axis in 0..2 {
        let side = volume.values.shape()[2 - axis];
        let step = placement.steps_mm[(axis, axis)];
        if side.is_multiple_of(2)
            && (placement.origin_mm[axis] / step + 0.5 * side as f64).abs() < 0.01
        {
            placement.origin_mm[axis] += 0.5 * step;
        }
    }
    Some(placement)
}
