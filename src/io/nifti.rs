//! Single-file NIfTI-1. Its x and y run opposite to DICOM's, which are ours.

use std::io::{BufWriter, Read, Write};

use nalgebra::{Matrix3, Quaternion, UnitQuaternion, Vector3};
use ndarray::{Array3, ArrayView3};

use super::raw::{Encoding, Kind, write_floats};
use super::volume::{Coordinates, Description, Volume};
use crate::error::{Result, ensure, fail};
use crate::geometry::{PatientAxes, Placement};
use crate::memory;

/// The header's length, and the places of its fields.
const HEADER: usize = 348;
const DIM: usize = 40;
const DATATYPE: usize = 70;
const PIXDIM: usize = 76;
const VOX_OFFSET: usize = 108;
const XYZT_UNITS: usize = 123;
const DESCRIP: usize = 148;
const QFORM_CODE: usize = 252;
const QUATERN: usize = 256;
const SROW: usize = 280;
const MAGIC: usize = 344;

/// How the description of an image that we wrote begins.
const OUR_DESCRIPTION: &str = "recon; unit: ";

pub(super) fn read(file: impl Read, len: u64, is_compressed: bool) -> Result<Volume> {
    // Deflate cannot shrink by more than this, so a header that promises more is false.
    let room = len as f64 * if is_compressed { 1032.0 } else { 1.0 };
    let mut source: Box<dyn Read> = if is_compressed {
        Box::new(flate2::read::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    let mut header = [0; HEADER];
    source.read_exact(&mut header)?;
    ensure!(&header[MAGIC..] == b"n+1\0", Input, "it is not single-file NIfTI-1");
    let is_big_endian = header[..4] == (HEADER as u32).to_be_bytes();
    let fields = |at: usize, kind, bytes, count: usize| {
        let mut values = vec![0.0; count];
        Encoding::new(kind, bytes, is_big_endian)?
            .read(&mut &header[at..], &mut values, [1.0, 0.0])
            .map(|()| values)
    };
    let (shorts, floats) = (
        |at, count| fields(at, Kind::Signed, 2, count),
        |at, count| fields(at, Kind::Float, 4, count),
    );

    let (dim, datatype, codes, pixdim) =
        (shorts(DIM, 8)?, shorts(DATATYPE, 2)?, shorts(QFORM_CODE, 2)?, floats(PIXDIM, 4)?);
    let side = |axis: usize| if axis as f64 <= dim[0] { dim[axis] } else { 1.0 };
    ensure!(
        dim[0] > 0.0 && (1..4).all(|axis| side(axis) > 0.0) && (4..8).all(|axis| side(axis) == 1.0),
        Input,
        "it is not a single volume"
    );
    let kind = match datatype[0] as u32 {
        2 | 512 | 768 | 1280 => Kind::Unsigned,
        256 | 4 | 8 | 1024 => Kind::Signed,
        16 | 64 => Kind::Float,
        other => fail!(Input, "its data type, {other}, is not one of real numbers"),
    };
    let (encoding, voxels) = (
        Encoding::new(kind, datatype[1] as usize / 8, is_big_endian)?,
        side(1) * side(2) * side(3),
    );
    ensure!(
        voxels * encoding.bytes as f64 <= room,
        Input,
        "the file is cut off: its header promises {}",
        memory::readable(voxels * encoding.bytes as f64)
    );
    memory::require(8.0 * voxels, "the image")?;
    // A slope that is 0 or NaN means that there is no scaling.
    let scaling = floats(VOX_OFFSET + 4, 2)
        .ok()
        .filter(|scaling| scaling[0] != 0.0)
        .map_or([1.0, 0.0], |scaling| [scaling[0], scaling[1]]);
    std::io::copy(
        &mut (&mut source).take((floats(VOX_OFFSET, 1)?[0] as u64).max(352) - HEADER as u64),
        &mut std::io::sink(),
    )?;
    let mut values = Array3::zeros([3, 2, 1].map(|axis| side(axis) as usize));
    encoding.with_nan().read(&mut source, values.as_slice_mut().unwrap_or_default(), scaling)?;
    // Only the stream's end checks what was unpacked.
    std::io::copy(&mut source.take(1 << 20), &mut std::io::sink())?;

    let unit_mm = [1.0, 1000.0, 1.0, 0.001][usize::from(header[XYZT_UNITS] & 3)];
    // Where we claim no sides, the rows of the affine still hold the scanner's coordinates.
    let is_ours = header[DESCRIP..].starts_with(OUR_DESCRIPTION.as_bytes());
    let own = if codes[1] > 0.0 || (is_ours && codes[0] == 0.0) {
        let rows = nalgebra::Matrix3x4::from_row_slice(&floats(SROW, 12)?);
        Some((rows.fixed_columns::<3>(0).into(), rows.column(3).into()))
    } else if codes[0] > 0.0 {
        let q = floats(QUATERN, 6)?;
        let vector = Vector3::from_row_slice(&q[..3]);
        let turn = UnitQuaternion::from_quaternion(Quaternion::from_parts(
            (1.0 - vector.norm_squared()).max(0.0).sqrt(),
            vector,
        ));
        let sizes = Vector3::new(
            pixdim[1],
            pixdim[2],
            if pixdim[0] < 0.0 { -pixdim[3] } else { pixdim[3] },
        );
        Some((
            turn.to_rotation_matrix() * Matrix3::from_diagonal(&sizes),
            Vector3::from_row_slice(&q[3..]),
        ))
    } else {
        None
    };
    let to_ours = Matrix3::from_diagonal(&(Vector3::new(-1.0, -1.0, 1.0) * unit_mm));
    let placement = own.map(|(steps, origin): (Matrix3<f64>, Vector3<f64>)| Placement {
        steps_mm: to_ours * steps,
        origin_mm: to_ours * origin,
    });
    Ok(Volume {
        values,
        placement,
        coordinates: if is_ours { Coordinates::Ours } else { Coordinates::Patient },
        voxel_mm: Some([1, 2, 3].map(|axis| pixdim[axis].abs() * unit_mm)),
        ..Volume::default()
    })
}

/// The unit goes in the description, and the settings in a comment extension.
pub(super) fn write(
    file: &mut impl Write,
    image: ArrayView3<f64>,
    description: &Description,
    is_compressed: bool,
) -> Result<()> {
    let mut comment = description.settings.as_bytes().to_vec();
    comment.resize((comment.len() + 8).next_multiple_of(16) - 8, b' ');
    let (slices, rows, columns) = image.dim();
    let size = description.grid.voxel_mm;
    // Viewers label the patient's sides whenever a code is not 0.
    let code = usize::from(description.patient_axes.is_some());
    let axes = description.patient_axes.unwrap_or(PatientAxes::SAME);
    let to_nifti = PatientAxes { reversed: [true, true, false] };
    let Placement { origin_mm: origin, steps_mm } =
        to_nifti.reflect(axes.reflect(description.grid.placement()));
    let step = steps_mm.diagonal();
    // The quaternion is that of a half turn, or of none. A mirror image takes a factor of −1 on z.
    let handedness = step.product().signum();
    let turn = match (step.x > 0.0, step.y > 0.0) {
        (true, true) => [0.0, 0.0, 0.0],
        (true, false) => [1.0, 0.0, 0.0],
        (false, true) => [0.0, 1.0, 0.0],
        (false, false) => [0.0, 0.0, 1.0],
    };
    let shorts = |values: &[usize]| {
        Vec::from_iter(values.iter().flat_map(|&value| (value as u16).to_le_bytes()))
    };
    let floats = |values: &[f64]| {
        Vec::from_iter(values.iter().flat_map(|&value| (value as f32).to_le_bytes()))
    };

    let mut header =
        [vec![0; HEADER], [1, comment.len() as u32 + 8, 6].map(u32::to_le_bytes).concat(), comment]
            .concat();
    for (at, bytes) in [
        (0, shorts(&[HEADER])),
        (DIM, shorts(&[3, columns, rows, slices, 1, 1, 1, 1])),
        (DATATYPE, shorts(&[16, 32])),
        (
            PIXDIM,
            floats(&[
                handedness,
                size.x,
                size.y,
                size.z,
                1.0,
                1.0,
                1.0,
                1.0,
                header.len() as f64,
                1.0,
            ]),
        ),
        (XYZT_UNITS, vec![2]),
        (DESCRIP, format!("{OUR_DESCRIPTION}{}", description.unit).into_bytes()),
        (QFORM_CODE, shorts(&[code, code])),
        (QUATERN, floats(&[turn, origin.into()].concat())),
        (
            SROW,
            floats(&[
                step.x, 0.0, 0.0, origin.x, 0.0, step.y, 0.0, origin.y, 0.0, 0.0, step.z, origin.z,
            ]),
        ),
        (MAGIC, b"n+1\0".to_vec()),
    ] {
        header[at..at + bytes.len()].copy_from_slice(&bytes);
    }
    if !is_compressed {
        return file
            .write_all(&header)
            .map_err(Into::into)
            .and_then(|()| write_floats(file, image));
    }
    let mut packed = BufWriter::with_capacity(
        1 << 16,
        flate2::write::GzEncoder::new(file, flate2::Compression::fast()),
    );
    packed.write_all(&header)?;
    write_floats(&mut packed, image)?;
    packed.into_inner().map_err(std::io::Error::from)?.finish()?;
    Ok(())
}
