//! Draws the groups one above another, on one linear scale that starts at zero.

use std::fmt::{self, Display, Formatter};

use super::Group;
use crate::svg::{BLUE, FAINT_INK, MARGIN, ORANGE, RULE, Style, open, text};

const WIDTH: u64 = 820;
const PLOT_LEFT: u64 = 240;
const PLOT_TOP: u64 = 72;
const LONGEST_BAR: f64 = 440.0;
const BAR_HEIGHT: u64 = 12;
const BAR_PITCH: u64 = 15;
const GROUP_HEIGHT: u64 = 60;

/// Each side's name and colour. The colours differ in lightness too, and the order never changes.
const BARS: [(&str, &str); 3] =
    [("ratecore", BLUE), ("governor", FAINT_INK), ("governor with ahash", ORANGE)];

pub(super) struct Chart<'a>(pub(super) &'a [Group<'a>]);

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let slowest = self.0.iter().flat_map(|group| group.nanos).fold(1.0, f64::max);
        open(f, WIDTH, PLOT_TOP + GROUP_HEIGHT * self.0.len() as u64 + MARGIN / 2)?;
        heading(f)?;
        for (group, index) in self.0.iter().zip(0..) {
            draw_group(f, group, PLOT_TOP + index * GROUP_HEIGHT, LONGEST_BAR / slowest)?;
        }
        writeln!(f, "</svg>")
    }
}

fn heading(f: &mut Formatter<'_>) -> fmt::Result {
    text(f, MARGIN, 32, Style::Strong, "Nanoseconds per check (less is better)")?;
    let baseline = PLOT_TOP - 12;
    for ((name, colour), x) in BARS.into_iter().zip((PLOT_LEFT..).step_by(100)) {
        rectangle(f, x, baseline - 10, BAR_HEIGHT, BAR_HEIGHT, colour)?;
        text(f, x + BAR_HEIGHT + 6, baseline, Style::Note, name)?;
    }
    text(f, WIDTH - MARGIN, baseline, Style::RightNote, "ratecore's lead")
}

fn draw_group(f: &mut Formatter<'_>, group: &Group, top: u64, width_per_nano: f64) -> fmt::Result {
    rectangle(f, MARGIN, top, WIDTH - 2 * MARGIN, 1, RULE)?;
    text(f, MARGIN, top + 27, Style::Strong, group.title)?;
    text(f, MARGIN, top + 43, Style::Note, group.row.replace('&', "&amp;").replace('<', "&lt;"))?;
    for (side, (_, colour)) in BARS.into_iter().enumerate() {
        let (nanos, y) = (group.nanos[side], top + 10 + side as u64 * BAR_PITCH);
        let (width, baseline) = ((nanos * width_per_nano).round() as u64, y + BAR_HEIGHT - 1);
        rectangle(f, PLOT_LEFT, y, width, BAR_HEIGHT, colour)?;
        text(f, PLOT_LEFT + width + 6, baseline, Style::Note, format!("{nanos:.0}"))?;
        if let Some(peer) = side.checked_sub(1) {
            text(f, WIDTH - MARGIN, baseline, Style::Figure, format!("{:.2}x", group.leads[peer]))?;
        }
    }
    Ok(())
}

fn rectangle(
    f: &mut Formatter<'_>,
    x: u64,
    y: u64,
    width: u64,
    height: u64,
    colour: &str,
) -> fmt::Result {
    writeln!(f, "<rect x='{x}' y='{y}' width='{width}' height='{height}' fill='{colour}'/>")
}
