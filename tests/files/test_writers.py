"""Each writer's habits, and which outputs claim the patient's sides (docs/writers.md)."""

from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from formats import (
    FIELD_CENTRE,
    RADIUS_MM,
    RING_RADIUS_MM,
    TOP_ROW,
    TRANSAXIAL,
    ct_series,
    dataset,
    instance,
    listed,
    map_header,
    nm_scan,
    pet_header,
    rounded,
    save,
    save_series,
    spect_header,
)
from phantom import (
    BIN_MM,
    BINS,
    ROW_MM,
    ROWS,
    SOURCE,
    SOURCE_FROM_FIRST_ROW,
    VIEWS,
    WATER_PET,
    WATER_SPECT,
    all_counts,
    grid,
    near,
    orbit,
    pet_sinograms,
    same_as,
    spect_frames,
    water,
)
from pydicom import uid

HALF_WIDTH = (BINS - 1) / 2 * BIN_MM
FIRST_VOXEL = (-HALF_WIDTH, -HALF_WIDTH, 0.0)
# Every view has its own radius, so a list that is read out of order shows.
CONTOUR_MM = 180.0 + 2.5 * np.arange(VIEWS)

each_vr = pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian], ids=["explicit", "implicit"]
)


def radii(facts):
    return [view["radius_mm"] for view in facts["views"]]


def names_habit(facts, writer, words):
    return any(habit.startswith(writer) and words in habit for habit in facts["habits"])


def centre_of_dicom(path):
    """The centre of mass of a reconstructed NM image, in the patient's coordinates."""
    image = pydicom.dcmread(path)
    values = image.pixel_array.astype(float)
    frame, row, column = np.tensordot(np.indices(values.shape), values, 3) / values.sum()
    [detector] = image.DetectorInformationSequence
    across, down = np.array(detector.ImageOrientationPatient, float).reshape(2, 3)
    return (
        np.array(detector.ImagePositionPatient, float)
        + column * image.PixelSpacing[1] * across
        + row * image.PixelSpacing[0] * down
        + frame * image.SpacingBetweenSlices * np.cross(across, down)
    )


class TestStandardDicom:
    def test_the_source_lies_at_its_place_in_the_patient_with_no_habit(self, recon):
        scan = save(nm_scan(Manufacturer="Another Maker"))
        assert recon.image(scan).in_patient == near(FIELD_CENTRE + SOURCE)
        facts = recon.info(scan)
        assert facts["habits"] == []
        assert facts["has_patient_sides"]

    def test_a_dicom_output_lies_there_too(self, recon):
        recon.write(save(nm_scan()), output="image.dcm")
        assert centre_of_dicom("image.dcm") == near(FIELD_CENTRE + SOURCE)

    def test_a_maker_whose_name_only_begins_with_ge_is_not_ge(self, recon):
        scan = save(nm_scan(starts=[40.0], arc=360.0, Manufacturer="Generic Cameras"))
        assert recon.image(scan).in_patient == near(FIELD_CENTRE + SOURCE)


class TestGe:
    @staticmethod
    def scan(**settings):
        scan = nm_scan(Manufacturer="GE MEDICAL SYSTEMS", **settings)
        for head in scan.DetectorInformationSequence:
            head.ImagePositionPatient = rounded(TOP_ROW - [HALF_WIDTH, HALF_WIDTH, 0])
        return scan

    @classmethod
    def contoured_scan(cls, radii_mm):
        # Only the third number of each view is its offset.
        triples = [[7.0, -3.0, radius - RADIUS_MM] for radius in radii_mm]
        item = dataset()
        item.add_new(0x0013_0010, "LO", "GEMS_GENIE_1")
        item.add_new(0x0013_101E, "FD", np.ravel(triples).tolist())
        scan = cls.scan()
        scan.add_new(0x0055_0010, "LO", "GEMS_GENIE_1")
        scan.add_new(0x0055_1022, "SQ", [item])
        return scan

    @pytest.mark.parametrize(
        ("starts", "arc"), [([180.0], -360.0), ([0.0, 180.0], 180.0), ([135.0, 45.0], -90.0)]
    )
    def test_a_heads_position_is_the_corner_of_the_top_slice(self, recon, starts, arc):
        scan = save(self.scan(starts=starts, arc=arc))
        assert recon.image(scan).in_patient == near(FIELD_CENTRE + SOURCE)
        assert names_habit(recon.info(scan), "GE", "corner of the top slice")

    def test_its_ct_lies_on_the_body(self, recon):
        image = recon.image(save(self.scan(mu=WATER_SPECT)), "--ct", save_series(ct_series()))
        assert image.values.sum() == all_counts()

    def test_columns_said_to_run_along_x_in_every_head_mirror_nothing(self, recon):
        scan = self.scan(starts=[0.0, 180.0])
        for head in scan.DetectorInformationSequence:
            head.ImageOrientationPatient = [1, 0, 0, 0, 0, -1]
        assert recon.image(save(scan)).in_patient == near(FIELD_CENTRE + SOURCE)

    @each_vr
    def test_private_offsets_are_added_to_the_mean_radius(self, recon, syntax):
        both_heads = np.concatenate([CONTOUR_MM, CONTOUR_MM + 1])
        facts = recon.info(save(self.contoured_scan(both_heads), syntax=syntax))
        assert radii(facts) == pytest.approx(both_heads)
        assert names_habit(facts, "GE", "offset from the mean radius")

    def test_offsets_for_another_number_of_views_are_refused_until_a_radius_is_given(self, recon):
        scan = save(self.contoured_scan(CONTOUR_MM[:5]))
        assert "5 radii" in recon.refusal(scan)
        assert radii(recon.info(scan, "--radius", 190)) == [190] * 2 * VIEWS


class TestSiemens:
    @staticmethod
    def scan(**settings):
        scan = nm_scan(Manufacturer="SIEMENS NM", **settings)
        scan.RotationInformationSequence[0].TableHeight = -FIELD_CENTRE[1]
        for head in scan.DetectorInformationSequence:
            head.ImagePositionPatient = [0, 0, TOP_ROW[2]]
        return scan

    def test_the_axis_is_at_minus_the_table_height(self, recon):
        scan = save(self.scan())
        assert recon.image(scan).in_patient == near(FIELD_CENTRE + SOURCE)
        assert names_habit(recon.info(scan), "Siemens", "−TableHeight")

    def test_with_no_table_height_it_warns_that_a_ct_may_not_overlay(self, recon):
        scan = self.scan()
        del scan.RotationInformationSequence[0].TableHeight
        assert recon.image(save(scan)).in_patient == near(FIELD_CENTRE * [1, 0, 1] + SOURCE)
        assert names_habit(recon.info("scan.dcm"), "Siemens", "may not overlay")

    @each_vr
    def test_its_own_map_is_divided_by_the_private_scale(self, recon, syntax):
        scale = 25_000.0
        corner = rounded(TOP_ROW - [HALF_WIDTH, HALF_WIDTH, 0])
        own_map = instance(
            uid.NuclearMedicineImageStorage,
            scale * WATER_SPECT * water()[::-1],
            Modality="NM",
            Manufacturer="SIEMENS NM",
            ImageType=["DERIVED", "PRIMARY", "RECON TOMO", "TRANSMISSION"],
            PixelSpacing=[BIN_MM, BIN_MM],
            SpacingBetweenSlices=-ROW_MM,
            DetectorInformationSequence=[
                dataset(ImagePositionPatient=corner, ImageOrientationPatient=TRANSAXIAL)
            ],
        )
        own_map.add_new(0x0033_0010, "LO", "SIEMENS MED NM")
        own_map.add_new(0x0033_1038, "FL", scale)
        path = save(own_map, "map.dcm", syntax)
        image = recon.image(save(self.scan(mu=WATER_SPECT)), "--mu", path)
        assert image.values.sum() == all_counts()
        assert names_habit(recon.info(path), "Siemens", "(0033,1038)")


class TestSimind:
    NAME = {"originating system": "simind", "program author": "SIMIND", "program version": "V8.0"}

    @classmethod
    def scan(cls, keys=None, mu=0.0):
        keys = cls.NAME | {"Radius": None} | (keys or {})
        return spect_header(spect_frames(orbit(start=180.0), mu), keys, "scan.h00")

    def test_its_zero_is_our_180_degrees(self, recon):
        scan = self.scan()
        assert recon.image(scan).in_scanner == near(SOURCE_FROM_FIRST_ROW)
        assert names_habit(recon.info(scan), "SIMIND", "180°")

    def test_a_stated_start_angle_is_in_our_convention(self, recon):
        scan = self.scan({"start angle": 77})
        assert recon.image(scan, "--start-angle", 180).in_scanner == near(SOURCE_FROM_FIRST_ROW)

    def test_its_map_is_centred_and_not_turned(self, recon):
        scan = self.scan(mu=WATER_SPECT)
        exact = recon.image(scan, "--mu", map_header(WATER_SPECT * water(), FIRST_VOXEL))
        larger = WATER_SPECT * water(grid(ROWS + 4, ROW_MM), BINS + 2, BINS + 6)
        image = recon.image(scan, "--mu", map_header(larger, keys=self.NAME))
        assert image.values == same_as(exact)
        assert image.values.sum() == all_counts()

    @pytest.mark.parametrize(("version", "radius"), [("V7.0.3", 17.5), ("V8.0", 175.0)])
    def test_the_radius_is_in_a_comment_and_in_cm_before_version_8(self, recon, version, radius):
        facts = recon.info(self.scan({"program version": version, ";# Radius": radius}))
        assert radii(facts) == [175] * VIEWS
        assert names_habit(facts, "SIMIND", "in cm") == (version == "V7.0.3")

    def test_a_contoured_orbit_is_in_the_cor_file_in_cm(self, recon):
        Path("body.cor").write_text("".join(f"  {mm / 10:.3f}   11\n" for mm in CONTOUR_MM))
        facts = recon.info(self.scan({";# Radius": 150, ";# Non-Uniform Orbit File": "body.cor"}))
        assert radii(facts) == pytest.approx(CONTOUR_MM)
        assert names_habit(facts, "SIMIND", "orbit file")

    def test_without_its_cor_file_the_blur_needs_a_radius(self, recon):
        scan = self.scan({";# Radius": 150, ";# Non-Uniform Orbit File": "body.cor"})
        assert "--radius" in recon.refusal(scan, "--psf-sigma", "1.5,0.016")

    def test_a_header_converted_for_stir_is_not_turned_again(self, recon):
        converted = {
            "program author": None,
            "program version": None,
            ";program author": "SIMIND",
            ";program version": "V8.0",
            "start angle": 180,
        }
        assert recon.image(self.scan(converted)).in_scanner == near(SOURCE_FROM_FIRST_ROW)


class TestGate:
    @pytest.mark.parametrize(("direction", "arc"), [("CW", -360.0), ("CCW", 360.0)])
    def test_start_angles_are_counted_in_the_direction_of_rotation(self, recon, direction, arc):
        keys = {
            "data description": "GATE simulation",
            "number of detector heads": 3,
            "total number of images": VIEWS,
            "number of projections": VIEWS // 3,
            "extent of rotation": 120,
            "direction of rotation": direction,
            "start angle": [30, 150, 270],
        }
        scan = spect_header(spect_frames(orbit(np.sign(arc) * 30, arc)), keys, "scan.hdr")
        assert recon.image(scan).in_scanner == near(SOURCE_FROM_FIRST_ROW)
        assert names_habit(recon.info(scan), "GATE", "direction of rotation")

    def test_numbers_may_be_double(self, recon):
        keys = {"data description": "GATE simulation", "number format": "double"}
        image = recon.image(spect_header(spect_frames(orbit()), keys, "scan.hdr", "<f8"))
        assert image.values.sum() == all_counts()


class TestXMedCon:
    @staticmethod
    def scan(dicom_start=50.0, arc=360.0, keys=None):
        own = {
            "conversion program": "(X)MedCon",
            "patient orientation": "head_in",
            "patient rotation": "supine",
            "start angle": (180 - dicom_start) % 360,
            "direction of rotation": "CW" if arc < 0 else "CCW",
            "time per projection (sec)": 0.5,
        }
        head_first = spect_frames(orbit(dicom_start, arc))[:, ::-1]
        return spect_header(head_first, own | (keys or {}), "scan.h33", "<u2")

    @pytest.mark.parametrize(("start", "arc"), [(50.0, 360.0), (200.0, -360.0)])
    def test_the_source_lies_as_in_the_dicom_scan(self, recon, start, arc):
        scan = self.scan(start, arc)
        # The conversion loses the table's position, so the top row is at z = 0.
        assert recon.image(scan).in_patient == near(FIELD_CENTRE + SOURCE - TOP_ROW)
        facts = recon.info(scan)
        assert names_habit(facts, "XMedCon", "180° minus DICOM's")
        assert names_habit(facts, "XMedCon", "head is in the first row")

    @pytest.mark.parametrize(
        "position", [{"patient orientation": "feet_in"}, {"patient rotation": "prone"}]
    )
    def test_another_position_of_the_patient_fixes_no_sides(self, recon, position):
        assert recon.image(self.scan(keys=position)).codes == [0, 0]

    def test_a_calibration_needs_the_true_frame_duration(self, recon):
        cps_per_mbq, seconds = 80, 25
        arguments = [self.scan(), "--mu", "none", "--calibration", cps_per_mbq]
        assert "--frame-duration" in recon.refusal(*arguments)
        image = recon.image(*arguments, "--frame-duration", seconds)
        becquerels = image.values.sum() * BIN_MM**2 * ROW_MM / 1000
        assert becquerels == all_counts(1e6 / (cps_per_mbq * seconds))


class TestStirSpect:
    def test_the_source_is_in_place_and_no_output_claims_sides(self, recon):
        keys = {"start angle": 70, "direction of rotation": "CW"}
        scan = spect_header(spect_frames(orbit(70.0, -360.0)), keys)
        image = recon.image(scan)
        assert image.in_scanner == near(SOURCE_FROM_FIRST_ROW)
        assert image.codes == [0, 0]
        assert recon.info(scan)["has_patient_sides"] is False

        recon.write(scan, output="image.dcm")
        [detector] = pydicom.dcmread("image.dcm").DetectorInformationSequence
        assert detector["ImagePositionPatient"].is_empty
        assert detector["ImageOrientationPatient"].is_empty

    @pytest.mark.parametrize("window", range(3))
    def test_windows_share_one_data_file_by_offsets(self, recon, window):
        frames, shares = spect_frames(orbit()), [0.5, 1.0, 0.25]
        keys = {
            "data offset in bytes": window * 4 * frames.size,
            "energy window lower level[1]": 100 + 20 * window,
            "energy window upper level[1]": 120 + 20 * window,
        }
        scan = spect_header(np.multiply.outer(shares, frames), keys)
        assert recon.image(scan).values.sum() == all_counts(shares[window])

    def test_spare_frames_are_refused_if_no_window_explains_them(self, recon):
        scan = spect_header(np.tile(spect_frames(orbit()), (2, 1, 1)))
        assert f"has {2 * VIEWS} frames" in recon.refusal(scan)

    @pytest.mark.parametrize(
        "keys",
        [
            {"orbit": "Non-circular", "Radius": None, "Radii": listed(CONTOUR_MM)},
            {"Radius": listed(CONTOUR_MM)},
            {"orbit": "Non-circular", "Radius": listed(CONTOUR_MM).strip("{}")},
        ],
        ids=["under Radii", "under Radius", "without braces"],
    )
    def test_a_contoured_orbit_is_listed(self, recon, keys):
        facts = recon.info(spect_header(spect_frames(orbit()), keys))
        assert radii(facts) == pytest.approx(CONTOUR_MM)

    @pytest.mark.parametrize(
        ("keys", "factors"),
        [
            ({"quantification units": 0.001}, [0.001]),
            ({"quantification units": 0.001, "image scaling factor[1]": 0.001}, [0.001]),
            ({"image scaling factor[1]": listed(range(2, ROWS + 2))}, range(2, ROWS + 2)),
        ],
        ids=["quantification units", "both keys, applied once", "a factor for each plane"],
    )
    def test_a_map_is_multiplied_by_its_scaling(self, recon, keys, factors):
        scan, mu = spect_header(spect_frames(orbit(), WATER_SPECT)), WATER_SPECT * water()
        plain = recon.image(scan, "--mu", map_header(mu, FIRST_VOXEL))
        scaled = map_header(mu / np.reshape(factors, (-1, 1, 1)), FIRST_VOXEL, keys)
        image = recon.image(scan, "--mu", scaled)
        assert image.values == same_as(plain)
        assert image.values.sum() == all_counts()

    def test_an_even_map_is_centred_although_its_offset_is_half_a_voxel_off(self, recon):
        side = BINS + 1
        scan = spect_header(spect_frames(orbit(), WATER_SPECT, side))
        mu = WATER_SPECT * water(rows=side, columns=side)
        # An array has no coordinates, so it lies on the image's own grid.
        np.save("map.npy", mu)
        centred = recon.image(scan, "--mu", "map.npy")
        first = -side * BIN_MM / 2
        image = recon.image(scan, "--mu", map_header(mu, (first, first, 0.0)))
        assert image.values == same_as(centred)


class TestStirPet:
    # Head first and supine, only z opposes the patient's. Lying prone is a half turn about z, and
    # going in feet first is a half turn about y.
    each_position = pytest.mark.parametrize(
        ("orientation", "rotation", "signs"),
        [
            ("head_in", "supine", [1, 1, -1]),
            ("head_in", "prone", [-1, -1, -1]),
            ("feet_in", "supine", [-1, 1, 1]),
            ("feet_in", "prone", [1, -1, 1]),
        ],
    )

    @staticmethod
    def with_exact_map(recon, scan):
        np.save("map.npy", WATER_PET * water())
        return recon.image(scan, "--mu", "map.npy")

    @each_position
    def test_outputs_lie_in_the_patient_as_the_position_says(
        self, recon, orientation, rotation, signs
    ):
        keys = {"patient orientation": orientation, "patient rotation": rotation}
        scan = pet_header(pet_sinograms(), keys)
        image = recon.image(scan)
        assert image.in_scanner == near(SOURCE_FROM_FIRST_ROW)
        assert image.in_patient == near(SOURCE_FROM_FIRST_ROW * signs)
        recon.write(scan, output="image.dcm")
        assert centre_of_dicom("image.dcm") == near(SOURCE_FROM_FIRST_ROW * signs)
        assert names_habit(recon.info(scan), "STIR", f"{orientation} and {rotation}")

    @each_position
    def test_a_nifti_map_is_in_the_patients_coordinates(self, recon, orientation, rotation, signs):
        keys = {"patient orientation": orientation, "patient rotation": rotation}
        scan = pet_header(pet_sinograms(WATER_PET), keys)
        in_scanner = nibabel.affines.from_matvec(np.diag([BIN_MM, BIN_MM, ROW_MM]), FIRST_VOXEL)
        affine = np.diag([-1, -1, 1, 1]) @ np.diag([*signs, 1]) @ in_scanner
        nibabel.save(nibabel.Nifti1Image(WATER_PET * water().T, affine), "map.nii")
        image = recon.image(scan, "--mu", "map.nii")
        assert image.values == same_as(self.with_exact_map(recon, scan))

    @pytest.mark.parametrize(
        "keys",
        [
            {},
            {"patient orientation": "head_in"},
            {"patient orientation": "head_in", "patient rotation": "left"},
        ],
        ids=["no position", "no rotation", "on one side"],
    )
    def test_no_sides_are_claimed_without_a_known_position(self, recon, keys):
        image = recon.image(pet_header(pet_sinograms(), keys))
        assert image.codes == [0, 0]
        assert image.in_scanner == near(SOURCE_FROM_FIRST_ROW)

    def test_with_no_applied_corrections_the_bins_are_even(self, recon):
        scan = pet_header(pet_sinograms(), {"applied corrections": None})
        assert recon.image(scan).in_scanner == near(SOURCE_FROM_FIRST_ROW)
        assert names_habit(recon.info(scan), "STIR", "arc-corrected")

    def test_with_corrections_of_none_the_bins_follow_the_ring(self, recon):
        positions = RING_RADIUS_MM * np.sin(grid(BINS, np.pi / (2 * VIEWS)))
        scan = pet_header(pet_sinograms(positions=positions), {"applied corrections": "{None}"})
        assert recon.image(scan).in_scanner == near(SOURCE_FROM_FIRST_ROW)

    @pytest.mark.parametrize(
        "z_offset", [None, 0.0, -3 * ROW_MM], ids=["no offsets", "z offset of 0", "true z offset"]
    )
    def test_a_map_longer_than_the_scanner_is_centred_on_it(self, recon, z_offset):
        scan = pet_header(pet_sinograms(WATER_PET))
        longer = WATER_PET * water(grid(ROWS + 6, ROW_MM))
        first = None if z_offset is None else (-HALF_WIDTH, -HALF_WIDTH, z_offset)
        image = recon.image(scan, "--mu", map_header(longer, first))
        assert image.values == same_as(self.with_exact_map(recon, scan))
        # PET's image is in counts per mm along a line.
        assert image.values.sum() * BIN_MM == all_counts()
