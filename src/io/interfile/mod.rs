//! Interfile 3.3 and STIR's dialect: a text header that names a file of plain numbers.

mod data;
mod header;
mod image;
mod pet;
mod scan;
mod spect;
mod writers;

use std::io::Write;

pub(super) use header::Header;
pub(super) use image::write_image;
use ndarray::ArrayView3;
pub(super) use writers::stir::place_image;

use super::Output;
use super::raw::write_floats;
use super::study::Scanner;
use crate::Result;

/// Writes the data, and then a header with these keys.
fn write<'a>(
    output: &Output,
    values: impl IntoIterator<Item = &'a f64>,
    is_pet: bool,
    keys: &str,
) -> Result<()> {
    let (modality, kind, study) =
        if is_pet { ("PT", "PET", "PET") } else { ("nucmed", "Tomographic", "SPECT") };
    let header = |name: &str| {
        format!(
            "!INTERFILE :=\n!imaging modality := {modality}\n!version of keys := 3.3\nname of data file := {name}\n!GENERAL DATA :=\n\
         !GENERAL IMAGE DATA :=\n!type of data := {kind}\nimagedata byte order := LITTLEENDIAN\n!{study} STUDY (General) :=\n\
         !number format := float\n!number of bytes per pixel := 4\n{keys}!END OF INTERFILE :=\n"
        )
    };
    output.write_pair(
        |data| write_floats(data, values),
        |file, data_name| Ok(file.write_all(header(data_name).as_bytes())?),
    )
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
