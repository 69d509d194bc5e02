"""A SPECT study from DICOM, with attenuation, blur and scatter, saved to overlay its CT."""

from pathlib import Path

import recon_tomo

study = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "scans" / "spect-dicom"
for window in recon_tomo.info(study / "scan.dcm").windows:
    print(window["ranges_kev"], "keV:", window["total"], "counts")

result = recon_tomo.reconstruct(
    study / "scan.dcm",
    mu=study / "mu.nii.gz",
    psf_sigma=(1.8, 0.044),
    scatter=True,
    subsets=6,
    smooth=8,
    calibration=90,
)
print(f"the hottest voxel has {result.image.max():.3g} {result.unit}")
for name in "study.dcm", "study.nii.gz", "study.png":
    result.save(name)
