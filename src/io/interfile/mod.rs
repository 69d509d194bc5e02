//! Interfile 3.3 and STIR's dialect: a text header that names a file of plain numbers.

mod image;
mod pet;
mod spect;

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

pub(super) use image::write_image;
use ndarray::ArrayView3;

use super::Output;
use super::raw::{Encoding, Kind, write_floats};
use super::study::{Acquisition, Scanner, Stated, Window};
use super::table::read_text;
use crate::error::{Error, Result, ensure, fail};
use crate::memory;

/// How much of a file is searched for keys. The data may follow them in the same file.
const MAX_HEADER: u64 = 4 << 20;

pub(super) struct Header {
    folder: PathBuf,
    /// In order, with each key in its plain form. A key may repeat.
    entries: Vec<(String, String)>,
}

/// Keys and words ignore case, blanks, underscores and their leading marks.
fn plain(text: &str) -> String {
    text.chars()
        .filter(|character| !character.is_whitespace() && !"!%_".contains(*character))
        .flat_map(char::to_lowercase)
        .collect()
}

fn parse_number(key: &str, text: &str) -> Result<f64> {
    let value = text.trim().replace(',', ".").parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| Error::Input(format!("its `{key}` is not a number")))
}

fn whole_number(key: &str, value: f64) -> Result<usize> {
    ensure!(
        value.fract() == 0.0 && (0.0..=1e9).contains(&value),
        Input,
        "its `{key}`, {value}, is not a count of at most a billion"
    );
    Ok(value as usize)
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(std::fs::metadata(path)?.is_file(), Input, "it is not a regular file");
        Self::parse(&read_text(File::open(path)?.take(MAX_HEADER), 0)?, path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let text = text.replace("\\\n", "");
        let (mut entries, mut is_in_list) = (Vec::<(String, String)>::new(), false);
        for line in text.lines().map(|line| line.split(';').next().unwrap_or_default()) {
            match (line.split_once(":="), entries.last_mut()) {
                (Some((key, _)), _) if plain(key) == "endofinterfile" => break,
                (Some((key, value)), _) => {
                    entries.push((plain(key), value.trim().to_owned()));
                    is_in_list = value.contains('{');
                }
                (None, Some((_, list))) if is_in_list => list.push_str(line),
                (None, _) => {}
            }
            is_in_list &= !line.contains('}');
        }
        ensure!(
            entries.iter().any(|entry| entry.0 == "interfile"),
            Input,
            "it has no line `!INTERFILE :=`"
        );
        Ok(Self { folder: path.parent().unwrap_or(path).to_owned(), entries })
    }

    /// Every value of a key that is not empty, in order.
    fn texts(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        let key = plain(key);
        self.entries
            .iter()
            .filter(move |entry| entry.0 == key && !entry.1.is_empty())
            .map(|entry| entry.1.as_str())
    }

    fn word(&self, key: &str) -> String {
        plain(self.texts(key).next().unwrap_or_default())
    }

    /// A key that is repeated must keep its value.
    fn number(&self, key: &str) -> Result<Option<f64>> {
        match self.list(key)?[..] {
            [] => Ok(None),
            [first, ref others @ ..] if others.iter().all(|&other| other == first) => {
                Ok(Some(first))
            }
            _ => fail!(Input, "its `{key}` has several different values"),
        }
    }

    fn required(&self, key: &str) -> Result<f64> {
        self.number(key)?.ok_or_else(|| Error::Input(format!("it has no `{key}`")))
    }

    fn count(&self, key: &str) -> Result<usize> {
        whole_number(key, self.required(key)?)
    }

    fn count_or(&self, key: &str, usual: usize) -> Result<usize> {
        self.number(key)?.map_or(Ok(usual), |value| whole_number(key, value))
    }

    /// The numbers of all a key's lines. Within braces, commas part them.
    fn list(&self, key: &str) -> Result<Vec<f64>> {
        let items = self.texts(key).flat_map(|text| {
            let is_list = text.starts_with('{');
            text.trim_matches(['{', '}', ' ', '\t'])
                .split(move |character| is_list && character == ',')
        });
        items.filter(|item| !item.trim().is_empty()).map(|item| parse_number(key, item)).collect()
    }

    pub fn data_path(&self) -> Result<PathBuf> {
        let Some(name) = self.texts("name of data file").next() else {
            fail!(Input, "it has no `name of data file`")
        };
        Ok(self.folder.join(name))
    }

    /// Opens data that must be `frames` frames of `frame_len` numbers.
    fn open_data(&self, frames: usize, frame_len: usize) -> Result<Data> {
        ensure!(
            ["", "none", "off"].contains(&self.word("data compression").as_str())
                && self.word("compression") != "on",
            Input,
            "its data are compressed, which is not supported"
        );
        let (kind, usual_bytes) = match self.word("number format").as_str() {
            "unsignedinteger" | "" => (Kind::Unsigned, None),
            "signedinteger" => (Kind::Signed, None),
            "float" | "shortfloat" => (Kind::Float, Some(4)),
            "longfloat" => (Kind::Float, Some(8)),
            _ => fail!(Input, "its `number format` is not an integer or a float"),
        };
        let bytes = usual_bytes.map_or_else(
            || self.count("number of bytes per pixel"),
            |usual| self.count_or("number of bytes per pixel", usual),
        )?;
        // The standard's default is unsigned, but wide numbers with no format are as often floats.
        ensure!(
            bytes < 4 || !self.word("number format").is_empty(),
            Input,
            "it has no `number format`, to say whether its data are integers or floats"
        );
        // The standard's default is big-endian.
        let order = self.word("imagedata byte order");
        ensure!(
            ["", "bigendian", "littleendian"].contains(&order.as_str()),
            Input,
            "its `imagedata byte order` is neither BIGENDIAN nor LITTLEENDIAN"
        );
        let encoding = Encoding::new(kind, bytes, order != "littleendian")?;
        let block = self.number("data starting block")?.map(|block| 2048.0 * block);
        let offset = self
            .number("data offset in bytes")?
            .or(self.number("data offset in bytes [1]")?)
            .or(block)
            .unwrap_or(0.0);
        ensure!(offset >= 0.0, Input, "its data offset is negative");
        let slope = self
            .number("image scaling factor [1]")?
            .or(self.number("NUD/rescale slope")?)
            .unwrap_or(1.0);

        let path = self.data_path()?;
        let open = || {
            let (metadata, frame_bytes) =
                (std::fs::metadata(&path)?, frame_len as f64 * bytes as f64);
            let (len, needed) = (metadata.len() as f64 - offset, frames as f64 * frame_bytes);
            ensure!(metadata.is_file(), Input, "it is not a regular file");
            ensure!(
                len >= needed,
                Input,
                "the data file is short: it has {} bytes, and the header promises {needed}",
                len.max(0.0)
            );
            ensure!(
                len < needed + frame_bytes.max(2048.0),
                Input,
                "the data file has {} frames, but the header's counts give {frames}",
                (len / frame_bytes).floor()
            );
            // A file may be filled up to a whole block. Other spare bytes might come before the data.
            let is_filled = block.is_some() && metadata.len().is_multiple_of(2048);
            ensure!(
                len <= needed + 2.0 || is_filled,
                Input,
                "the data file has {} bytes more than the header says: if they come first, set its `data offset in bytes`",
                len - needed
            );
            memory::require(8.0 * frames as f64 * frame_len as f64, "the data")?;
            let mut file = BufReader::with_capacity(1 << 16, File::open(&path)?);
            file.seek(SeekFrom::Start(offset as u64))?;
            Ok(file)
        };
        let file = open().map_err(|error: Error| error.in_file(&path))?;
        Ok(Data {
            file,
            encoding,
            scaling: [slope, self.number("NUD/rescale intercept")?.unwrap_or(0.0)],
        })
    }

    pub fn is_image(&self) -> bool {
        self.word("process status") == "reconstructed"
            || self.word("PET data type") == "image"
            || self.word("matrix axis label [1]") == "x"
    }

    pub fn acquisition(&self, stated: &Stated, with_counts: bool) -> Result<Acquisition> {
        ensure!(!self.is_image(), Input, "it is already reconstructed");
        let is_pet = self.word("type of data") == "pet"
            || !self.word("PET data type").is_empty()
            || ["pt", "pet"].contains(&self.word("imaging modality").as_str());
        let (scanner, counts) =
            if is_pet { self.pet(with_counts) } else { self.spect(stated, with_counts) }?;
        let window = |number: usize| {
            let level = |name: &str| {
                Ok::<_, Error>(
                    self.number(&format!("energy window {name} level [{number}]"))?
                        .or(self.number(&format!("energy window {name} level"))?),
                )
            };
            Ok(Window {
                ranges_kev: Vec::from_iter(
                    level("lower")?
                        .zip(level("upper")?)
                        .map(<[f64; 2]>::from)
                        .filter(|[low, high]| 0.0 < *low && low < high),
                ),
            })
        };
        let (windows, durations_s) = match &scanner {
            Scanner::Spect(camera) => (
                self.windows()?,
                self.number("time per projection (sec)")?
                    .filter(|&seconds| seconds > 0.0)
                    .map(|seconds| vec![seconds; camera.views.len()]),
            ),
            Scanner::Pet(_) => (1, None),
        };
        Ok(Acquisition {
            scanner,
            windows: (1..=windows).map(window).collect::<Result<_>>()?,
            counts,
            durations_s,
            axis_mm: [0.0; 3],
            source: None,
            remarks: Vec::new(),
        })
    }
}

struct Data {
    file: BufReader<File>,
    encoding: Encoding,
    scaling: [f64; 2],
}

impl Data {
    /// `values` is contiguous.
    fn fill<D: ndarray::Dimension>(
        &mut self,
        mut values: ndarray::ArrayViewMut<f64, D>,
    ) -> Result<()> {
        self.encoding.read(
            &mut self.file,
            values.as_slice_mut().expect("a contiguous array"),
            self.scaling,
        )
    }
}

/// Writes the data, and then a header with these keys.
fn write<'a>(
    output: &Output,
    values: impl IntoIterator<Item = &'a f64>,
    is_pet: bool,
    keys: &str,
) -> Result<()> {
    let data = output.twin();
    data.write(|file| write_floats(file, values))?;
    let name = data.path().file_name().unwrap_or_default().display();
    let (modality, kind, study) =
        if is_pet { ("PT", "PET", "PET") } else { ("nucmed", "Tomographic", "SPECT") };
    let header = format!(
        "!INTERFILE :=\n!imaging modality := {modality}\n!version of keys := 3.3\nname of data file := {name}\n!GENERAL DATA :=\n\
         !GENERAL IMAGE DATA :=\n!type of data := {kind}\nimagedata byte order := LITTLEENDIAN\n!{study} STUDY (General) :=\n\
         !number format := float\n!number of bytes per pixel := 4\n{keys}!END OF INTERFILE :=\n"
    );
    output.write(|file| Ok(file.write_all(header.as_bytes())?))
}

fn braces<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!("{{{}}}", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", "))
}

/// Writes `[view, row or sinogram, bin]` as STIR reads it.
pub fn write_scan(output: &Output, scanner: &Scanner, counts: ArrayView3<f64>) -> Result<()> {
    match scanner {
        Scanner::Spect(camera) => spect::write(output, camera, counts),
        Scanner::Pet(scanner) => pet::write(output, scanner, counts),
    }
}
