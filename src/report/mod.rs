//! Results as pictures, charts and pages.

mod chart;
mod colour;
mod comparison;
pub(crate) mod convergence;
mod page;
mod views;

pub(crate) use chart::{Chart, svg};
pub(crate) use page::{Page, Section};
pub(crate) use views::{middle_slice, views};

pub(crate) use comparison::comparison;

use std::sync::Once;

/// A time such as `1.52 ms`.
pub(crate) fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        1.0.. => (seconds, "s"),
        1e-3.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    format!("{} {unit}", three_digits(value))
}

/// A share such as `12.5%`.
pub(crate) fn percent(share: f64) -> String {
    format!("{}%", three_digits(100.0 * share))
}

pub(crate) fn three_digits(value: f64) -> String {
    significant(value, 3)
}

/// Brushes off the dust that binary arithmetic leaves on a short decimal, as in 96.05000000000001.
/// Any other number stays as it is.
pub(crate) fn tidy(value: f64) -> f64 {
    let short = format!("{value:.8e}").parse().unwrap_or(value);
    // Adding 0 turns −0 into 0.
    if (short - value).abs() <= 1e-14 * value.abs() { short + 0.0 } else { value }
}

/// A job's facts as one line of JSON.
pub(crate) fn json(facts: &impl serde::Serialize) -> crate::Result<String> {
    use serde_json::Value;
    fn tidy_all(value: &mut Value) {
        match value {
            Value::Number(number) if number.is_f64() => *value = number.as_f64().map(tidy).into(),
            Value::Array(items) => items.iter_mut().for_each(tidy_all),
            Value::Object(fields) => fields.values_mut().for_each(tidy_all),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(facts).map_err(crate::Error::input)?;
    tidy_all(&mut value);
    Ok(value.to_string())
}

/// So many significant digits, with an exponent only where it is shorter.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    let decimals = digits as f64 - 1.0 - value.abs().log10().floor();
    match value.abs() {
        0.0 => "0".into(),
        1e-3.. if decimals > -3.0 => format!("{value:.0$}", decimals.max(0.0) as usize),
        _ => format!("{value:.0$e}", digits - 1),
    }
}

/// The font family of every drawing. Its metrics are built in, so none depends on the system's fonts.
fn font() -> &'static str {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        let registered = plotters::style::register_font(
            "sans-serif",
            plotters::style::FontStyle::Normal,
            epaint_default_fonts::UBUNTU_LIGHT,
        );
        assert!(registered.is_ok(), "the built-in font is valid");
    });
    "sans-serif"
}

fn drawing_failed(cause: impl std::fmt::Display) -> crate::Error {
    crate::Error::input(format!("the picture could not be drawn ({cause})"))
}
