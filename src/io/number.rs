//! Numbers as people and spreadsheets write them.

/// What one cell's text means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    /// It is not a number.
    Text,
    /// It has one meaning, and may show which mark this file uses for decimals.
    Number { value: f64, decimal_mark: Option<char> },
    /// Such as `1,234`: the mark is either a decimal mark or groups thousands.
    Ambiguous { mark: char, as_decimal: f64, as_grouped: f64 },
}

pub(super) fn read(cell: &str) -> Reading {
    // Spaces and apostrophes only ever group digits.
    let spacers = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
    if cell.contains('−') {
        return read(&cell.replace('−', "-"));
    }
    if let Some(spacer) = cell.chars().find(|character| spacers.contains(character)) {
        let whole = cell.split(['.', ',']).next().unwrap_or_default();
        return match read(&cell.replace(spacers, "")) {
            _ if !is_grouped(whole, spacer) => Reading::Text,
            Reading::Ambiguous { mark, as_decimal, .. } => {
                Reading::Number { value: as_decimal, decimal_mark: Some(mark) }
            }
            reading => reading,
        };
    }

    let number = |text: &str, decimal_mark| {
        text.parse().map_or(Reading::Text, |value| Reading::Number { value, decimal_mark })
    };
    let Some(last) = cell.rfind(['.', ',']) else {
        return number(cell, None);
    };
    let (whole, fraction) = (&cell[..last], &cell[last + 1..]);
    let (mark, other) = if cell[last..].starts_with('.') { ('.', ',') } else { (',', '.') };
    let decimal = format!("{}.{fraction}", whole.replace(other, ""));
    if is_grouped(cell, mark) {
        let grouped = cell.replace(mark, "");
        match (decimal.parse(), grouped.parse()) {
            (Ok(as_decimal), Ok(as_grouped)) => Reading::Ambiguous { mark, as_decimal, as_grouped },
            _ => number(&grouped, Some(other)),
        }
    } else if !whole.contains(other) || is_grouped(whole, other) {
        number(&decimal, Some(mark))
    } else {
        Reading::Text
    }
}

/// Whether this is a whole number with `mark` between its groups of three digits.
pub(super) fn is_grouped(text: &str, mark: char) -> bool {
    if text.as_bytes().last_chunk().is_none_or(|[before, ..]: &[u8; 4]| before.is_ascii_digit()) {
        return false;
    }
    let mut groups = text.trim_start_matches(['+', '-']).split(mark);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let leads = groups.next().is_some_and(|first| {
        (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0')
    });
    leads && text.contains(mark) && groups.all(|group| group.len() == 3 && digits(group))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings() {
        for (text, expected) in [
            ("-0,125", -0.125),
            ("1.234,5", 1234.5),
            ("1,234.5", 1234.5),
            ("1 234,500", 1234.5),
            ("1,234,567", 1234567.0),
            ("−2,5e-1", -0.25),
            ("+7", 7.0),
        ] {
            assert!(
                matches!(read(text), Reading::Number { value, .. } if value == expected),
                "{text}"
            );
        }
        assert_eq!(
            read("1,250"),
            Reading::Ambiguous { mark: ',', as_decimal: 1.25, as_grouped: 1250.0 }
        );
        for text in ["1 2", "1,2,3", "1.2,3", "12a", ",", ""] {
            assert_eq!(read(text), Reading::Text, "{text}");
        }
    }
}
