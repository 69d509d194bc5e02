"""Writes the phantom as DICOM and Interfile by the standards. A test then adds a writer's habit."""

from pathlib import Path

import numpy as np
import phantom
from phantom import BIN_MM, BINS, ROW_MM, ROWS, VIEWS, grid
from pydicom import Dataset, FileMetaDataset, dcmwrite, uid
from pydicom.tag import Tag

# The middle of a DICOM scan's field, and its top row, in the patient's coordinates.
FIELD_CENTRE = np.array([0.0, -140.0, 310.0])
TOP_ROW = FIELD_CENTRE + [0, 0, grid(ROWS, ROW_MM)[-1]]
RADIUS_MM = 210.0
STUDY, FRAME_OF_REFERENCE = "2.25.71", "2.25.72"

CT_ROWS, CT_COLUMNS, CT_PIXEL_MM = 27, 29, 7.0
CT_HEIGHTS = grid(15, 5.0)
TRANSAXIAL = [1, 0, 0, 0, 1, 0]

RING_RADIUS_MM = 90.0


def dataset(**attributes):
    result = Dataset()
    result.update(attributes)
    return result


def rounded(numbers):
    """A decimal string in DICOM has at most 16 characters."""
    return np.round(numbers, 6).tolist()


def instance(sop_class, stored, **attributes):
    """An image of 16-bit numbers, which are signed if any is negative."""
    is_signed = bool(stored.min() < 0)
    result = dataset(
        SOPClassUID=sop_class,
        SOPInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        StudyInstanceUID=STUDY,
        FrameOfReferenceUID=FRAME_OF_REFERENCE,
        PatientID="phantom",
        StudyID="1",
        StudyDate="20240229",
        StudyTime="093000",
        SeriesNumber=1,
        InstanceNumber=1,
    )
    result.file_meta = FileMetaDataset()
    pixels = np.rint(stored).astype("<i2" if is_signed else "<u2")
    result.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
    result.update(attributes)
    return result


def along_columns(angle):
    """The direction in which the columns rise, in a frame that is seen from the detector."""
    phi = np.radians(angle)
    return np.array([-np.cos(phi), np.sin(phi), 0.0])


def nm_scan(starts=(40.0, 220.0), arc=180.0, mu=0.0, **attributes):
    """A scan with a head at each start angle. A head's position is its first frame's corner."""
    angles = np.concatenate([phantom.orbit(start, arc) for start in starts])
    heads = [
        dataset(
            CollimatorType="PARA",
            StartAngle=start,
            ImagePositionPatient=rounded(TOP_ROW + grid(BINS, BIN_MM)[0] * along_columns(start)),
            ImageOrientationPatient=rounded([*along_columns(start), 0, 0, -1]),
        )
        for start in starts
    ]
    rotation = dataset(
        StartAngle=starts[0],
        AngularStep=rounded(abs(arc) / VIEWS),
        RotationDirection="CW" if arc < 0 else "CC",
        NumberOfFramesInRotation=VIEWS,
        RadialPosition=RADIUS_MM,
    )
    photopeak = dataset(EnergyWindowLowerLimit=126.5, EnergyWindowUpperLimit=154.5)
    return instance(
        uid.NuclearMedicineImageStorage,
        phantom.spect_frames(angles, mu)[:, ::-1],
        Modality="NM",
        ImageType=["ORIGINAL", "PRIMARY", "TOMO", "EMISSION"],
        PixelSpacing=[ROW_MM, BIN_MM],
        FrameIncrementPointer=[Tag("DetectorVector"), Tag("AngularViewVector")],
        DetectorVector=np.repeat(range(1, len(starts) + 1), VIEWS).tolist(),
        AngularViewVector=list(range(1, VIEWS + 1)) * len(starts),
        EnergyWindowInformationSequence=[dataset(EnergyWindowRangeSequence=[photopeak])],
        DetectorInformationSequence=heads,
        RotationInformationSequence=[rotation],
        **attributes,
    )


def hounsfield(heights=CT_HEIGHTS):
    """[z, y, x]: the cone on the CT's grid."""
    return np.rint(1000 * phantom.water(heights, CT_ROWS, CT_COLUMNS, CT_PIXEL_MM) - 1000)


def ct_corner(height):
    offset = [grid(CT_COLUMNS, CT_PIXEL_MM)[0], grid(CT_ROWS, CT_PIXEL_MM)[0], height]
    return rounded(FIELD_CENTRE + offset)


def ct_series(heights=CT_HEIGHTS, values=None, intercept=-1024, **attributes):
    """A slice at each height. They show the cone, unless `values` gives other Hounsfield units."""
    values = hounsfield(heights) if values is None else values
    shared = {
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesNumber": 2,
        "KVP": 120,
        "PixelSpacing": [CT_PIXEL_MM, CT_PIXEL_MM],
        "SliceThickness": 5,
        "ImageOrientationPatient": TRANSAXIAL,
        "RescaleSlope": 1,
        "RescaleIntercept": intercept,
    } | attributes
    return [
        instance(
            uid.CTImageStorage, plane - intercept, ImagePositionPatient=ct_corner(height), **shared
        )
        for height, plane in zip(heights, values, strict=True)
    ]


def save(image, path="scan.dcm", syntax=None):
    """Writes a DICOM file, in another uncompressed transfer syntax if one is given."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if syntax == uid.ExplicitVRBigEndian:
        # pydicom swaps the bytes of every attribute but the pixels.
        image.PixelData = np.frombuffer(image.PixelData, "<u2").byteswap().tobytes()
    if syntax is not None:
        image.file_meta.TransferSyntaxUID = syntax
    dcmwrite(path, image, enforce_file_format=True)
    return path


def save_series(images, folder="ct", prefix="IM", syntax=None):
    for number, image in enumerate(images):
        save(image, f"{folder}/{prefix}{number:04}", syntax)
    return folder


def listed(numbers):
    return "{" + ", ".join(map(str, numbers)) + "}"


def interfile(path, values, keys, dtype="<f4"):
    """Writes a header, and its data in a `.bin` file beside it.

    A key whose value is None is left out, and one whose value is a list gets a line for each item.
    """
    dtype, data = np.dtype(dtype), Path(path).with_suffix(".bin")
    data.parent.mkdir(parents=True, exist_ok=True)
    (values if dtype.kind == "f" else np.rint(values)).astype(dtype).tofile(data)
    formats = {"f": "float", "i": "signed integer", "u": "unsigned integer"}
    keys = {
        "INTERFILE": "",
        "name of data file": data.name,
        "imagedata byte order": "BIGENDIAN" if dtype.str[0] == ">" else "LITTLEENDIAN",
        "number format": formats[dtype.kind],
        "number of bytes per pixel": dtype.itemsize,
        **keys,
        "END OF INTERFILE": "",
    }
    lines = [
        f"{key} := {item}\n" if key.startswith(";") else f"!{key} := {item}\n"
        for key, value in keys.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    Path(path).write_bytes("".join(lines).encode())
    return path


def spect_header(frames, keys=None, path="scan.hs", dtype="<f4"):
    """One head that turns anticlockwise from 0°, unless `keys` say otherwise."""
    usual = {
        "imaging modality": "nucmed",
        "type of data": "Tomographic",
        "process status": "Acquired",
        "matrix size [1]": frames.shape[-1],
        "matrix size [2]": ROWS,
        "scaling factor (mm/pixel) [1]": BIN_MM,
        "scaling factor (mm/pixel) [2]": ROW_MM,
        "number of projections": VIEWS,
        "extent of rotation": 360,
        "direction of rotation": "CCW",
        "start angle": 0,
        "Radius": RADIUS_MM,
    }
    return interfile(path, frames, usual | (keys or {}), dtype)


def pet_header(sinograms, keys=None):
    """One arc-corrected segment of span 3, so there is a sinogram for each plane."""
    usual = {
        "imaging modality": "PT",
        "type of data": "PET",
        "PET data type": "Emission",
        "applied corrections": "{arc correction}",
        "matrix axis label [1]": "tangential coordinate",
        "matrix axis label [2]": "axial coordinate",
        "matrix axis label [3]": "view",
        "matrix axis label [4]": "segment",
        "matrix size [1]": BINS,
        "matrix size [2]": listed([ROWS]),
        "matrix size [3]": VIEWS,
        "matrix size [4]": 1,
        "minimum ring difference per segment": "{-1}",
        "maximum ring difference per segment": "{1}",
        "number of rings": (ROWS + 1) // 2,
        "number of detectors per ring": 2 * VIEWS,
        "inner ring diameter (cm)": 2 * RING_RADIUS_MM / 10,
        "distance between rings (cm)": 2 * ROW_MM / 10,
        "default bin size (cm)": BIN_MM / 10,
    }
    return interfile("scan.hs", sinograms, usual | (keys or {}))


def map_header(values, first_mm=None, keys=None, pixel_mm=BIN_MM, dtype="<f4"):
    """An image of [z, y, x]. Its first voxel is at `first_mm`, and has no offsets without that."""
    usual = {"process status": "Reconstructed", "number of dimensions": 3}
    for axis, step in enumerate([pixel_mm, pixel_mm, ROW_MM]):
        usual[f"matrix size [{axis + 1}]"] = values.shape[2 - axis]
        usual[f"scaling factor (mm/pixel) [{axis + 1}]"] = step
        usual[f"first pixel offset (mm) [{axis + 1}]"] = first_mm and first_mm[axis]
    return interfile("map.hv", values, usual | (keys or {}), dtype)
