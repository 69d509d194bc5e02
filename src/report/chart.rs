//! Line charts, for pictures, pages and papers.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{drawing_failed, font, three_digits};
use crate::Result;

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
];
/// About how many points of a long line are drawn.
const POINTS: usize = 300;
/// Of one chart in an SVG, in pixels.
const SIZE: (u32, u32) = (460, 340);

#[derive(Clone)]
pub(crate) struct Line {
    pub label: String,
    pub points: Vec<(f64, f64)>,
    /// A prediction is dashed and black.
    pub is_prediction: bool,
}

#[derive(Clone)]
pub(crate) struct Chart {
    title: String,
    x_label: &'static str,
    is_logarithmic: bool,
    /// Whether x is logarithmic, which shows the start of a long run.
    spreads_start: bool,
    lines: Vec<Line>,
}

impl Chart {
    pub fn new(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            x_label: "iteration",
            is_logarithmic: false,
            spreads_start: false,
            lines: Vec::new(),
        }
    }

    pub fn logarithmic(self) -> Self {
        Self { is_logarithmic: true, ..self }
    }

    pub fn spreading_start(self, spreads_start: bool) -> Self {
        Self { spreads_start, ..self }
    }

    pub fn against(self, x_label: &'static str) -> Self {
        Self { x_label, ..self }
    }

    pub fn line(self, label: impl Into<String>, points: Vec<(f64, f64)>) -> Self {
        self.with(Line { label: label.into(), points, is_prediction: false })
    }

    pub fn prediction(self, label: impl Into<String>, points: Vec<(f64, f64)>) -> Self {
        self.with(Line { label: label.into(), points, is_prediction: true })
    }

    fn with(mut self, mut line: Line) -> Self {
        let (len, is_logarithmic) = (line.points.len(), self.is_logarithmic);
        // The start of a run changes fastest, so it is thinned least.
        let is_kept = |index: usize| {
            index + 1 == len || index.is_multiple_of(1 + (index / 30).min(len / POINTS))
        };
        let kept = line.points.iter().enumerate().filter(|&(index, _)| is_kept(index));
        let place = |value: f64, logarithm: bool| if logarithm { value.log10() } else { value };
        let placed =
            kept.map(|(_, &(x, y))| (place(x, self.spreads_start), place(y, is_logarithmic)));
        line.points = placed.filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        self.lines.extend((!line.points.is_empty()).then_some(line));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| line.is_prediction)
    }

    fn span(&self, coordinate: fn(&(f64, f64)) -> f64, margin: f64) -> std::ops::Range<f64> {
        let values = || self.lines.iter().flat_map(|line| &line.points).map(coordinate);
        let (low, high) =
            (values().reduce(f64::min).unwrap_or(0.0), values().reduce(f64::max).unwrap_or(1.0));
        let margin = if high - low > 1e-9 * high.abs() {
            margin * (high - low)
        } else {
            0.5f64.max(1e-3 * high.abs())
        };
        low - margin..high + margin
    }

    pub(super) fn draw<D: DrawingBackend>(&self, area: &DrawingArea<D, Shift>) -> Result<()> {
        let (across, mut up) = (self.span(|point| point.0, 0.0), self.span(|point| point.1, 0.05));
        let mut marks = 6;
        if self.is_logarithmic {
            up = up.start.floor()..up.end.ceil();
            marks = marks.min((up.end - up.start) as usize + 1);
        }
        let decimals = (1.0 - (up.end - up.start).log10().floor()).max(0.0) as usize;
        let label = |&value: &f64| match value {
            _ if self.is_logarithmic && (-2.0..4.0).contains(&value) => {
                format!("{}", 10f64.powi(value.round() as i32))
            }
            _ if self.is_logarithmic => format!("1e{}", value.round()),
            _ if value.abs() >= 1e9 || (decimals > 5 && value.abs() < 1e-3) => three_digits(value),
            _ => format!("{value:.decimals$}"),
        };
        let label_width = 14 + 7 * label(&up.start).len().max(label(&up.end).len()).max(4) as u32;
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, (font(), 19))
            .margin(10)
            .margin_right(20)
            .x_label_area_size(38)
            .y_label_area_size(label_width)
            .build_cartesian_2d(across.clone(), up.clone())
            .map_err(drawing_failed)?;
        chart
            .configure_mesh()
            .x_desc(self.x_label)
            .x_labels(5.min((across.end - across.start) as usize + 1))
            .y_labels(marks)
            .x_label_formatter(&|&x| {
                format!("{:.0}", if self.spreads_start { 10f64.powf(x) } else { x })
            })
            .y_label_formatter(&label)
            .label_style((font(), 15))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .draw()
            .map_err(drawing_failed)?;

        for (line, colour) in self.lines.iter().zip(COLOURS.into_iter().cycle()) {
            let style =
                if line.is_prediction { BLACK.stroke_width(1) } else { colour.stroke_width(2) };
            let points = line.points.iter().copied();
            let drawn = match line.is_prediction {
                true => chart.draw_series(DashedLineSeries::new(points, 6, 4, style)),
                false => chart.draw_series(LineSeries::new(points, style)),
            };
            let series = drawn.map_err(drawing_failed)?;
            if !line.label.is_empty() {
                series
                    .label(&line.label)
                    .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
            }
        }
        let falls = self
            .lines
            .first()
            .is_some_and(|line| line.points[0].1 > line.points[line.points.len() - 1].1);
        let mut legend = chart.configure_series_labels();
        legend.position(if falls {
            SeriesLabelPosition::UpperRight
        } else {
            SeriesLabelPosition::LowerRight
        });
        legend
            .label_font((font(), 15))
            .legend_area_size(22)
            .margin(4)
            .background_style(WHITE.mix(0.8));
        legend.draw().map_err(drawing_failed)
    }
}

/// Charts side by side, two in a row.
pub(crate) fn svg(charts: &[Chart]) -> Result<String> {
    let (rows, columns) = (charts.len().div_ceil(2).max(1), charts.len().clamp(1, 2));
    let mut text = String::new();
    {
        let size = (SIZE.0 * columns as u32, SIZE.1 * rows as u32);
        let area = SVGBackend::with_string(&mut text, size).into_drawing_area();
        area.fill(&WHITE).map_err(drawing_failed)?;
        charts
            .iter()
            .zip(area.split_evenly((rows, columns)))
            .try_for_each(|(chart, area)| chart.draw(&area))?;
    }
    Ok(text)
}
