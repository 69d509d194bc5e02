//! GATE's projection sets.

use super::Header;
use crate::Result;

pub(super) fn wrote(header: &Header) -> bool {
    header.word("data description").starts_with("gate")
        || header.word("originating system").starts_with("gate")
}

pub(super) fn translate(header: &mut Header) -> Result<()> {
    let sign = if header.word("direction of rotation") == "cw" { -1.0 } else { 1.0 };
    header.convert_starts(
        "GATE: a head's start angle is counted in the direction of rotation",
        |start| sign * start,
    )
}
