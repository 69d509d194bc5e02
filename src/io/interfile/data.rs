//! The file of numbers that a header describes.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::Header;
use crate::error::{Result, ensure, fail};
use crate::io::raw::{Encoding, Kind};
use crate::memory;

/// Interfile 3.3 counts its offsets in blocks of this many bytes.
const BLOCK: f64 = 2048.0;

/// A data file that is open at its first number.
pub(super) struct Data {
    file: BufReader<File>,
    pub encoding: Encoding,
    /// What the user should know of how it is read.
    pub remarks: Vec<String>,
}

impl Data {
    /// Fills a contiguous array with the next numbers, as `slope · number + intercept`.
    pub fn fill<D: ndarray::Dimension>(
        &mut self,
        mut values: ndarray::ArrayViewMut<f64, D>,
        scaling: [f64; 2],
    ) -> Result<()> {
        let values = values.as_slice_mut().expect("a contiguous array");
        self.encoding.read(&mut self.file, values, scaling)
    }
}

impl Header {
    pub(super) fn data_path(&self) -> Result<PathBuf> {
        let Some(name) = self.texts("name of data file").next() else {
            fail!(Input, "it has no `name of data file`")
        };
        Ok(self.locate(name))
    }

    /// The slope and intercept of each of so many planes. One slope may serve for all.
    pub(super) fn scalings(&self, planes: usize) -> Result<Vec<[f64; 2]>> {
        let each = |key: &str, values: Vec<f64>, usual: f64| match values[..] {
            [] => Ok(vec![usual; planes]),
            [first, ..] if values.iter().all(|&value| value == first) => Ok(vec![first; planes]),
            _ if values.len() == planes => Ok(values),
            _ => {
                fail!(Input, "its `{key}` has several different values, but not one for each plane")
            }
        };
        let slope_key = ["image scaling factor [1]", "NUD/rescale slope"]
            .into_iter()
            .find(|key| self.texts(key).next().is_some())
            .unwrap_or_default();
        let slopes = each(slope_key, self.list(slope_key)?, 1.0)?;
        let intercepts = each("NUD/rescale intercept", self.list("NUD/rescale intercept")?, 0.0)?;
        Ok(slopes.into_iter().zip(intercepts).map(<[f64; 2]>::from).collect())
    }

    fn number_type(&self) -> Result<(Kind, usize)> {
        let format = self.word("number format");
        let (kind, usual_bytes) = match format.as_str() {
            "unsignedinteger" | "" => (Kind::Unsigned, None),
            "signedinteger" => (Kind::Signed, None),
            "float" | "shortfloat" => (Kind::Float, Some(4)),
            "longfloat" | "double" => (Kind::Float, Some(8)),
            _ => fail!(Input, "its `number format` is not an integer or a float"),
        };
        let bytes = match usual_bytes {
            Some(usual) => self.count_or("number of bytes per pixel", usual)?,
            None => self.count("number of bytes per pixel")?,
        };
        // The standard's default is unsigned, but wide numbers with no format are as often floats.
        ensure!(
            bytes < 4 || !format.is_empty(),
            Input,
            "it has no `number format`, to say whether its data are integers or floats"
        );
        Ok((kind, bytes))
    }

    /// Opens data that must be `frames` frames of `frame_len` numbers.
    pub(super) fn open_data(&self, frames: usize, frame_len: usize) -> Result<Data> {
        ensure!(
            ["", "none", "off"].contains(&self.word("data compression").as_str())
                && self.word("compression") != "on",
            Input,
            "its data are compressed, which is not supported"
        );
        let (kind, bytes) = self.number_type()?;
        let [big, little] = [Encoding::new(kind, bytes, true)?, Encoding::new(kind, bytes, false)?];
        let stated = match self.word("imagedata byte order").as_str() {
            "" => None,
            "bigendian" => Some(big),
            "littleendian" => Some(little),
            _ => fail!(Input, "its `imagedata byte order` is neither BIGENDIAN nor LITTLEENDIAN"),
        };
        let offset = self
            .number("data offset in bytes")?
            .or(self.number("data offset in bytes [1]")?)
            .or(self.number("data starting block")?.map(|block| BLOCK * block))
            .unwrap_or(0.0);
        ensure!(offset >= 0.0, Input, "its data offset is negative");

        let path = self.data_path()?;
        let open = || -> Result<Data> {
            let metadata = std::fs::metadata(&path)?;
            ensure!(metadata.is_file(), Input, "it is not a regular file");
            let frame_bytes = frame_len as f64 * bytes as f64;
            let remark = self.check_length(metadata.len() as f64, offset, frames, frame_bytes)?;
            memory::require(8.0 * frames as f64 * frame_len as f64, "the data")?;
            let at_start = || -> Result<_> {
                let mut file = BufReader::with_capacity(1 << 16, File::open(&path)?);
                file.seek(SeekFrom::Start(offset as u64))?;
                Ok(file)
            };

            let mut data = Data {
                file: at_start()?,
                encoding: stated.unwrap_or(big),
                remarks: Vec::from_iter(remark),
            };
            // The standard's default is big-endian, but a writer that omits the key may not know it.
            if stated.is_none() {
                let as_big = roughness(at_start()?, big, frames * frame_len)?;
                let as_little = roughness(at_start()?, little, frames * frame_len)?;
                if as_little < 0.25 * as_big {
                    data.encoding = little;
                    data.remarks.push("it has no `imagedata byte order`, and its data make sense only as LITTLEENDIAN, so they are read so".into());
                }
            }
            Ok(data)
        };
        open().map_err(|error| error.in_file(&path))
    }

    /// Fails unless the file has the length that the header implies. It may give a remark.
    fn check_length(
        &self,
        file_bytes: f64,
        offset: f64,
        frames: usize,
        frame_bytes: f64,
    ) -> Result<Option<String>> {
        let (len, needed) = (file_bytes - offset, frames as f64 * frame_bytes);
        ensure!(
            len >= needed,
            Input,
            "the data file is short: it has {} bytes, and the header promises {needed}",
            len.max(0.0)
        );
        if self.habits.may_share_data_file && len > needed && len % needed == 0.0 {
            return Ok(Some(format!(
                "its data file holds {} data sets, and this header's window is taken to be the one at its offset",
                (file_bytes / needed).floor()
            )));
        }
        ensure!(
            len < needed + frame_bytes.max(BLOCK),
            Input,
            "the data file has {} frames, but the header's counts give {frames}",
            (len / frame_bytes).floor()
        );
        // A file may be filled up to a whole block. Other spare bytes might come before the data.
        let is_filled = self.number("data starting block")?.is_some() && file_bytes % BLOCK == 0.0;
        ensure!(
            len <= needed + 2.0 || is_filled,
            Input,
            "the data file has {} bytes more than the header says: if they come first, set its `data offset in bytes`",
            len - needed
        );
        Ok(None)
    }
}

/// How far neighbouring numbers jump. Bytes in the wrong order make large noise of any image.
fn roughness(mut source: impl Read, encoding: Encoding, len: usize) -> Result<f64> {
    let mut sum = 0.0;
    encoding.stream(&mut source, len, |numbers| {
        // A float in the wrong order may be vanishingly small as well as huge.
        let is_absurd = |number: f64| number != 0.0 && !(1e-30..1e30).contains(&number.abs());
        for &[number, next] in numbers.array_windows() {
            sum += if is_absurd(number) { 1e30 } else { (next - number).abs().min(1e30) };
        }
        Ok(())
    })?;
    Ok(sum)
}
