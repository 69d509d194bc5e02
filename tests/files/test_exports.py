"""DICOM as scanners and archives export it. Each export must give what the plain files give."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from formats import (
    CT_COLUMNS,
    CT_HEIGHTS,
    CT_PIXEL_MM,
    CT_ROWS,
    FIELD_CENTRE,
    TRANSAXIAL,
    ct_corner,
    ct_series,
    dataset,
    hounsfield,
    instance,
    nm_scan,
    save,
    save_series,
)
from phantom import SOURCE, WATER_SPECT, all_counts, grid, near, same_as
from pydicom import encaps, uid
from pydicom.fileset import FileSet

FIXTURES = Path(__file__).parents[1] / "fixtures" / "exports"
CORONAL = [1, 0, 0, 0, 0, -1]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return save(nm_scan(mu=WATER_SPECT), tmp_path_factory.mktemp("scan") / "scan.dcm")


@pytest.fixture(scope="module")
def plain(command, scan, tmp_path_factory):
    """The image from a folder that holds one uncompressed CT series, and nothing else."""
    with chdir(tmp_path_factory.mktemp("plain")):
        return command.image(scan, "--ct", save_series(ct_series()))


def denser(heights=CT_HEIGHTS, **attributes):
    """A series whose body is like bone, so that the image shows whether it was used."""
    return ct_series(heights, 1.8 * hounsfield(heights) + 800, **attributes)


def test_the_plain_ct_restores_the_source(plain):
    assert plain.values.sum() == all_counts()
    assert plain.in_patient == near(FIELD_CENTRE + SOURCE)


class TestFolders:
    def test_a_dose_page_a_localizer_the_scan_and_other_files_are_passed_over(
        self, recon, scan, plain
    ):
        slices = ct_series()
        series = slices[0].SeriesInstanceUID
        dose_page = instance(
            uid.SecondaryCaptureImageStorage,
            np.eye(CT_ROWS, CT_COLUMNS),
            Modality="CT",
            ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"],
            SeriesInstanceUID=series,
        )
        # Nothing but its type tells this localizer from a slice.
        [localizer] = denser(
            [2.0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesInstanceUID=series
        )
        folder = save_series([dose_page, localizer, *slices])
        shutil.copy(scan, folder)
        Path(folder, "README.TXT").write_text("Open the viewer to see these images.")
        image = recon.image(scan, "--ct", folder)
        assert image.values == same_as(plain)
        assert "series there" not in image.printed

    def test_slices_may_be_in_any_order_and_in_subfolders(self, recon, scan, plain):
        slices = ct_series()
        save_series(slices[1::2][::-1], "ct/a")
        save_series(slices[::2], "ct/b/deeper")
        assert recon.image(scan, "--ct", "ct").values == same_as(plain)

    def test_a_disc_with_a_dicomdir(self, recon, scan, plain):
        disc = FileSet()
        for image in ct_series():
            disc.add(image)
        disc.write("disc")
        assert recon.image(scan, "--ct", "disc").values == same_as(plain)

    def test_second_copies_of_slices_are_passed_over(self, recon, scan, plain):
        slices = ct_series()
        save_series(slices)
        save_series(slices[5:9], prefix="COPY")
        assert recon.image(scan, "--ct", "ct").values == same_as(plain)

    def test_a_folder_with_no_image_is_refused(self, recon, scan):
        save_series([nm_scan()])
        assert "no DICOM image" in recon.refusal(scan, "--ct", "ct")


class TestSeveralSeries:
    @pytest.mark.parametrize(
        ("heights", "attributes"),
        [
            (CT_HEIGHTS[4:11], {}),
            (CT_HEIGHTS, {"FrameOfReferenceUID": "2.25.73"}),
            (CT_HEIGHTS, {"Modality": "MR"}),
        ],
        ids=["shorter", "in another frame of reference", "not a CT"],
    )
    @pytest.mark.parametrize("prefix", ["A", "Z"], ids=["listed first", "listed last"])
    def test_a_less_fitting_series_is_passed_over(
        self, recon, scan, plain, heights, attributes, prefix
    ):
        save_series(denser(heights, SeriesNumber=7, **attributes), prefix=prefix)
        image = recon.image(scan, "--ct", save_series(ct_series()))
        assert image.values == same_as(plain)
        assert "the map is from series 2" in image.printed

    def test_a_coronal_reformat_is_passed_over(self, recon, scan, plain):
        # It covers the whole image, so only its direction can rule it out.
        depths = grid(CT_ROWS, CT_PIXEL_MM)
        planes = hounsfield(depths[::-1]).swapaxes(0, 1)
        coronal = ct_series(depths, 1.8 * planes + 800, ImageOrientationPatient=CORONAL)
        for image, depth in zip(coronal, depths, strict=True):
            image.SeriesNumber = 7
            image.ImagePositionPatient = ct_corner(depths[-1])
            image.ImagePositionPatient[1] = FIELD_CENTRE[1] + depth
        save_series(coronal, prefix="A")
        assert recon.image(scan, "--ct", save_series(ct_series())).values == same_as(plain)

    def test_two_reconstructions_of_one_body_are_accepted(self, recon, scan):
        save_series(ct_series(grid(25, 3.0), SeriesNumber=7), prefix="THIN")
        image = recon.image(scan, "--ct", save_series(ct_series()))
        assert image.values.sum() == all_counts()
        assert "of the 2 series there" in image.printed

    def test_two_different_bodies_are_refused_by_their_series_numbers(self, recon, scan):
        save_series(denser(SeriesNumber=7), prefix="A")
        message = recon.refusal(scan, "--ct", save_series(ct_series()))
        assert "several series" in message
        assert "series 2" in message
        assert "series 7" in message


class TestSlices:
    def test_uneven_slices_lie_at_their_own_positions(self, recon, scan):
        # Each voxel is linear in z, so interpolation restores the missing slices exactly.
        inside = hounsfield([0.0]) > -500
        values = np.where(inside, 8 * CT_HEIGHTS[:, None, None], -1000)
        slices = ct_series(values=values)
        even = recon.image(scan, "--ct", save_series(slices, "even"))
        kept = [slices[index] for index in (0, 2, 4, 6, 8, 9, 10, 11, 12, 13, 14)]
        assert recon.image(scan, "--ct", save_series(kept)).values == same_as(even)

    def test_a_gap_is_refused_with_its_width(self, recon, scan):
        slices = ct_series()
        message = recon.refusal(scan, "--ct", save_series(slices[:6] + slices[10:]))
        assert "slices are missing" in message
        assert re.search(r"25(\.0)? mm apart", message)

    def test_an_enhanced_ct_has_a_position_and_a_rescaling_for_each_frame(self, recon, scan, plain):
        heights = np.random.default_rng(0).permutation(CT_HEIGHTS)
        intercepts = -1024 - 10 * np.arange(len(heights))
        shared = dataset(
            PixelMeasuresSequence=[dataset(PixelSpacing=[CT_PIXEL_MM] * 2, SliceThickness=5)],
            PlaneOrientationSequence=[dataset(ImageOrientationPatient=TRANSAXIAL)],
            CTXRayDetailsSequence=[dataset(KVP=100)],
        )
        each = [
            dataset(
                PlanePositionSequence=[dataset(ImagePositionPatient=ct_corner(height))],
                PixelValueTransformationSequence=[
                    dataset(RescaleSlope=0.5, RescaleIntercept=intercept)
                ],
            )
            for height, intercept in zip(heights, intercepts.tolist(), strict=True)
        ]
        enhanced = instance(
            uid.EnhancedCTImageStorage,
            2 * (hounsfield(heights) - intercepts[:, None, None]),
            Modality="CT",
            SharedFunctionalGroupsSequence=[shared],
            PerFrameFunctionalGroupsSequence=each,
        )
        image = recon.image(scan, "--ct", save(enhanced, "ct.dcm"))
        assert image.values == same_as(plain)
        assert "100 kV" in image.printed

    @pytest.mark.parametrize(
        ("intercept", "vr", "padding"), [(0, "SS", -2000), (-1024, "US", 4095)]
    )
    def test_padding_is_air(self, recon, scan, plain, intercept, vr, padding):
        values = hounsfield()
        values[:, :, :6] = padding + intercept
        slices = ct_series(values=values, intercept=intercept)
        for image in slices:
            image.add_new("PixelPaddingValue", vr, padding)
        folder = save_series(slices)
        assert recon.info(folder)["windows"][0]["range"] == [-1000, 0]
        assert recon.image(scan, "--ct", folder).values == same_as(plain)

    def test_a_missing_voltage_is_taken_as_120_kv_unless_it_is_stated(self, recon, scan):
        at_120 = recon.image(scan, "--ct", save_series(denser(KVP=120), "120"))
        at_80 = recon.image(scan, "--ct", save_series(denser(KVP=80), "80"))
        # Bone reads higher in a softer beam, so the same reading stands for less of it.
        assert at_80.values.sum() < 0.97 * at_120.values.sum()

        folder = save_series(denser(KVP=None))
        assumed = recon.image(scan, "--ct", folder)
        assert assumed.values == same_as(at_120)
        assert "120 kV is assumed" in assumed.printed
        assert recon.image(scan, "--ct", folder, "--ct-kv", 80).values == same_as(at_80)


class TestEncodings:
    @staticmethod
    def encapsulated(stream, syntax, intercept=-1024):
        """A series with the fixtures' slice at every height, as this compressed stream."""
        values = [np.load(FIXTURES / "slice.npy")] * len(CT_HEIGHTS)
        slices = ct_series(values=values, intercept=intercept)
        for image in slices:
            image.file_meta.TransferSyntaxUID = syntax
            image.add_new("PixelData", "OB", encaps.encapsulate([stream]))
        return save_series(slices)

    @pytest.mark.parametrize(
        "syntax",
        [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian],
        ids=lambda syntax: syntax.keyword,
    )
    def test_a_scan_and_its_ct_in_another_transfer_syntax(self, recon, plain, syntax):
        scan = save(nm_scan(mu=WATER_SPECT), syntax=syntax)
        image = recon.image(scan, "--ct", save_series(ct_series(), syntax=syntax))
        assert image.values == same_as(plain)

    @pytest.mark.parametrize("is_implicit", [True, False], ids=["implicit", "explicit"])
    def test_a_scan_and_its_ct_with_no_preamble(self, recon, plain, is_implicit):
        Path("ct").mkdir()
        files = {f"ct/IM{number}": image for number, image in enumerate(ct_series())}
        for path, image in (files | {"bare.dcm": nm_scan(mu=WATER_SPECT)}).items():
            del image.file_meta
            image.save_as(path, implicit_vr=is_implicit, little_endian=True)
        assert recon.image("bare.dcm", "--ct", "ct").values == same_as(plain)

    def test_a_scan_and_its_ct_in_rle(self, recon, plain):
        scan, slices = nm_scan(mu=WATER_SPECT), ct_series(intercept=0)
        for image in [scan, *slices]:
            image.compress(uid.RLELossless)
        assert recon.image(save(scan), "--ct", save_series(slices)).values == same_as(plain)

    @pytest.mark.parametrize(
        ("name", "syntax", "intercept"),
        [
            ("lossless.jpg", uid.JPEGLosslessSV1, -1024),
            ("unsigned.j2k", uid.JPEG2000Lossless, -1024),
            ("signed.j2k", uid.JPEG2000Lossless, 0),
        ],
    )
    def test_a_ct_in_a_lossless_jpeg(self, recon, scan, name, syntax, intercept):
        values = np.array([np.load(FIXTURES / "slice.npy")] * len(CT_HEIGHTS))
        raw = recon.image(scan, "--ct", save_series(ct_series(values=values), "raw"))
        folder = self.encapsulated((FIXTURES / name).read_bytes(), syntax, intercept)
        [decoded] = recon.info(folder)["windows"]
        assert decoded["total"] == values.sum()
        assert decoded["range"] == [values.min(), values.max()]
        assert recon.image(scan, "--ct", folder).values == same_as(raw)

    @pytest.mark.parametrize(
        ("name", "syntax"),
        [("lossless.jpg", uid.JPEGLosslessSV1), ("unsigned.j2k", uid.JPEG2000Lossless)],
    )
    def test_a_stream_that_is_cut_off_is_refused(self, recon, scan, name, syntax):
        stream = (FIXTURES / name).read_bytes()
        folder = self.encapsulated(stream[: len(stream) // 2], syntax)
        assert "damaged" in recon.refusal(scan, "--ct", folder)

    @pytest.mark.parametrize(
        ("syntax", "name"),
        [(uid.JPEGLSLossless, "JPEG-LS"), (uid.HTJ2KLossless, "High-Throughput JPEG 2000")],
    )
    def test_an_unsupported_compression_is_refused_by_name(self, recon, scan, syntax, name):
        message = recon.refusal(scan, "--ct", self.encapsulated(bytes(16), syntax))
        assert name in message
        assert "not supported" in message
