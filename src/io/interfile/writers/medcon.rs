//! What XMedCon makes of a DICOM scan.

use super::Header;
use crate::Result;
use crate::geometry::PatientAxes;

pub(super) fn wrote(header: &Header) -> bool {
    header.word("conversion program").contains("medcon")
}

pub(super) fn translate(header: &mut Header) -> Result<()> {
    if header.is_image() {
        return Ok(());
    }
    header
        .convert_starts("XMedCon: the start angle is 180° minus DICOM's", |start| 180.0 - start)?;

    // It drops the frames' orientation, so only the usual position of the patient fixes the sides.
    if header.word("patient orientation") == "headin" && header.word("patient rotation") == "supine"
    {
        header.habits.patient_axes = Some(PatientAxes { reversed: [false, false, true] });
        header.note_habit("XMedCon: the head is in the first row");
    }
    // It divides a frame's duration by the number of frames, which would spoil a calibration.
    if header.has("time per projection (sec)") {
        header.remove("time per projection (sec)");
        header.note_habit("XMedCon: its time per projection is not the camera's, and is ignored");
    }
    Ok(())
}
