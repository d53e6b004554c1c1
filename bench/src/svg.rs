//! The paper, colours and lettering that the manual's pictures share.

use std::fmt::{self, Display, Formatter};

pub(crate) const MARGIN: u64 = 20;

/// A picture brings its own background, so it reads the same on light and dark pages.
const PAPER: &str = "#ffffff";
const INK: &str = "#1f2328";
pub(crate) const FAINT_INK: &str = "#59636e";
pub(crate) const RULE: &str = "#e1e5ea";
pub(crate) const BLUE: &str = "#0b62c4";
pub(crate) const ORANGE: &str = "#e08a3c";

/// Starts a picture, which the caller ends with `</svg>`.
pub(crate) fn open(f: &mut Formatter<'_>, width: u64, height: u64) -> fmt::Result {
    writeln!(
        f,
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='13'>"
    )?;
    writeln!(f, "<rect width='{width}' height='{height}' rx='8' fill='{PAPER}'/>")
}

pub(crate) enum Style {
    Strong,
    Figure,
    Note,
    RightNote,
    Tick,
}

pub(crate) fn text(
    f: &mut Formatter<'_>,
    x: u64,
    y: u64,
    style: Style,
    words: impl Display,
) -> fmt::Result {
    let (colour, weight, anchor) = match style {
        Style::Strong => (INK, "bold", "start"),
        Style::Figure => (INK, "bold", "end"),
        Style::Note => (FAINT_INK, "normal", "start"),
        Style::RightNote => (FAINT_INK, "normal", "end"),
        Style::Tick => (FAINT_INK, "normal", "middle"),
    };
    writeln!(
        f,
        "<text x='{x}' y='{y}' fill='{colour}' font-weight='{weight}' \
         text-anchor='{anchor}'>{words}</text>"
    )
}
