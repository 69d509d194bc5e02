//! The report: one HTML page that needs no other file and no network.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use html_escape::encode_quoted_attribute as escape;
use image::RgbImage;
use image::imageops::{self, FilterType};
use ndarray::Array2;

use super::chart::{self, Chart};
use super::colour::Scale;
use super::three_digits;
use crate::Result;

/// Frames of a slider, at most, and the pixels along a side of each.
const FRAMES: usize = 160;
const SIDE: u32 = 512;

/// A table under a heading. Its first row names its columns if `has_header`.
pub(crate) struct Section {
    pub heading: &'static str,
    pub has_header: bool,
    pub rows: Vec<Vec<String>>,
}

#[derive(Default)]
pub(crate) struct Page {
    /// A picture above the charts.
    pub overview: Option<RgbImage>,
    pub title: String,
    /// Labelled images, for a slider that starts at `first_frame`. That one sets the colours.
    pub frames: Vec<(String, Array2<f64>)>,
    pub first_frame: usize,
    pub charts: Vec<Chart>,
    /// The first comes before the charts, and the others after.
    pub sections: Vec<Section>,
}

impl Page {
    pub fn html(&self) -> Result<String> {
        let tables: Vec<_> = self.sections.iter().map(Section::html).collect();
        let overview = self.overview.as_ref().map(|picture| {
            Ok::<_, crate::Error>(format!(
                r#"<img class="overview" alt="three slices and a projection" src="{}">"#,
                data_url(picture)?
            ))
        });
        let charts: Result<String> = self.charts.chunks(1).map(chart::svg).collect();
        Ok(format!(
            include_str!("page.html"),
            title = escape(&self.title),
            style = include_str!("page.css"),
            viewer = self.viewer()?,
            summary = tables.first().map_or("", String::as_str),
            overview = overview.transpose()?.unwrap_or_default(),
            charts = charts?,
            details = tables.get(1..).unwrap_or_default().concat(),
        ))
    }

    fn viewer(&self) -> Result<String> {
        let Some((_, first)) = self.frames.get(self.first_frame) else { return Ok(String::new()) };
        let (scale, stride) = (Scale::heat(first), self.frames.len().div_ceil(FRAMES));
        let shown = self.frames.iter().skip(self.first_frame % stride).step_by(stride);
        let images = shown.map(|(label, values)| {
            let (source, label) = (data_url(&shrunk(scale.paint(values.view())))?, escape(label));
            Ok(format!(r#"<img class="frame" hidden alt="{label}" src="{source}">"#))
        });
        let images: Vec<String> = images.collect::<Result<_>>()?;
        Ok(format!(
            include_str!("viewer.html"),
            images = images.join("\n"),
            bar = data_url(&scale.bar(256, 1))?,
            high = three_digits(scale.high),
            last = images.len() - 1,
            first = self.first_frame / stride,
            script = include_str!("viewer.js"),
        ))
    }
}

impl Section {
    fn html(&self) -> String {
        let row = |(index, cells): (usize, &Vec<String>)| {
            let tag = if self.has_header && index == 0 { "th" } else { "td" };
            let cells: String =
                cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect();
            format!("<tr>{cells}</tr>\n")
        };
        let rows: String = self.rows.iter().enumerate().map(row).collect();
        format!("<section><h2>{}</h2>\n<table>\n{rows}</table></section>\n", self.heading)
    }
}

fn shrunk(mut picture: RgbImage) -> RgbImage {
    let (width, height) = picture.dimensions();
    if width.max(height) > SIDE {
        let [width, height] = [width, height]
            .map(|side| (side as u64 * SIDE as u64 / width.max(height) as u64).max(1) as u32);
        picture = imageops::resize(&picture, width, height, FilterType::Triangle);
    }
    picture
}

fn data_url(picture: &RgbImage) -> Result<String> {
    let mut png = Cursor::new(Vec::new());
    picture.write_to(&mut png, image::ImageFormat::Png)?;
    Ok(format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png.into_inner())))
}
