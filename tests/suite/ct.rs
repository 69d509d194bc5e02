//! Attenuation maps from a CT series.

use dicom_dictionary_std::{tags, uids};
use ndarray::Array3;

use crate::cameras::*;
use crate::support::*;

/// A CT of 2 mm voxels round the scan of [`save_protocol`], upside down, with bone where x > 27.
fn save_ct(folder: &Folder, name: &str, slices: std::ops::Range<i32>, frame: Option<&str>) {
    std::fs::create_dir(folder.path(name)).unwrap();
    folder.write(&format!("{name}/notes.txt"), "not an image");
    for slice in slices {
        let units = (0..44 * 44).map(|pixel| match (50 - 2 * (pixel % 44), pixel / 44) {
            (_, 0) => 24,
            (28.., _) => 2024,
            _ => 1024,
        });
        let changes = [
            text(tags::MODALITY, "CT"),
            text(tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\AXIAL"),
            text(tags::NUMBER_OF_FRAMES, 1),
            words(tags::ROWS, [44]),
            words(tags::COLUMNS, [44]),
            words(tags::PIXEL_DATA, units),
            text(tags::RESCALE_INTERCEPT, -1024),
            text(tags::PIXEL_SPACING, "2\\2"),
            text(tags::IMAGE_ORIENTATION_PATIENT, "-1\\0\\0\\0\\-1\\0"),
            text(tags::IMAGE_POSITION_PATIENT, format!("50\\32\\{}", -53 + 2 * slice)),
        ];
        save(
            folder,
            &format!("{name}/{}", 37 * slice % 16),
            source(),
            changes.into_iter().chain(frame.map(|uid| text(tags::FRAME_OF_REFERENCE_UID, uid))),
        );
    }
}

#[test]
fn a_ct_is_converted_placed_and_checked() {
    let (folder, frames) = scanned_source();
    save_protocol(&folder, &frames, PLAIN);
    save_ct(&folder, "ct", 0..16, None);
    folder.save(
        "expected.npy",
        &Array3::from_shape_fn(
            (7, 20, 20),
            |(_, _, column)| if column >= 15 { 0.242 } else { 0.1537 },
        ),
    );
    assert_close!(
        &folder.image("scan.dcm --ct ct --energy 140.5"),
        &folder.image("scan.dcm --mu expected.npy"),
        0.005
    );

    save_ct(&folder, "short", 8..16, None);
    save_ct(&folder, "other", 0..16, Some("1.2.3"));
    folder.save("per_mm.npy", &(folder.load("mu.npy") / 10.0));
    folder.save("for_pet.npy", &Array3::from_elem((7, 20, 20), 0.096));
    for (options, cause) in [
        ("--ct short", "of the activity"),
        ("--ct other", "frame of reference"),
        ("--mu ct", "--ct"),
        ("--mu per_mm.npy", "other units"),
        ("--mu for_pet.npy", "another energy"),
    ] {
        folder.refuses(&format!("scan.dcm --energy 140.5 {options}"), 1, &[cause, "--trust-mu"]);
    }
    folder.run("scan.dcm --energy 140.5 --ct other --trust-mu");
    folder.refuses("scan.dcm --ct ct", 2, &["--energy"]);
    let slice = dicom_object::open_file(folder.path("ct/0")).unwrap();
    std::fs::create_dir(folder.path("one")).unwrap();
    for slope in ["0", "1e5"] {
        save(&folder, "one/a.dcm", slice.clone(), [text(tags::RESCALE_SLOPE, slope)]);
        folder.refuses("scan.dcm --energy 140.5 --ct one", 1, &["Hounsfield", "--trust-mu"]);
    }
    let mut cut = slice;
    cut.remove_element(tags::PIXEL_DATA);
    cut.update_meta(|meta| meta.media_storage_sop_class_uid = uids::CT_IMAGE_STORAGE.into());
    save(&folder, "ct/0", cut, []);
    folder.refuses("scan.dcm --energy 140.5 --ct ct", 1, &["file 1 of 16", "cut off"]);
    folder.refuses(&format!("{DICOM} --mu mu.npy"), 1, &["mu.npy", "no coordinates"]);
}
