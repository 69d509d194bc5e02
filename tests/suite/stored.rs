//! What earlier releases wrote still opens. `fixtures/stored/README.md` says how the files were made.

use crate::support::*;

#[test]
fn version_1_scans_and_images_open_whole() {
    let folder = Folder::new();
    for modality in ["spect", "pet"] {
        let stored = |ending: &str| format!("@stored/1/{modality}{ending}");
        let expected = fixture_array(&format!("stored/1/{modality}.npy"));
        assert_eq!(folder.run(&format!("{} -o a.npy", stored(".hs")))["faulty_bins"], 0);
        for ending in [".nii.gz", ".dcm", ".hv", ".npy"] {
            let start = format!("{} --iterations 0 --start {}", stored(".hs"), stored(ending));
            assert_close!(&folder.image(&start), &expected, 1e-3, "{modality}{ending}");
        }
    }
}
