//! Draws the lanes one above another, on a shared time axis.

use std::fmt::{self, Display, Formatter};

use super::{Lane, PERIOD_SECONDS, RATE, TRAFFIC};
use crate::svg::{BLUE, FAINT_INK, MARGIN, ORANGE, RULE, Style, open, text};

const PLOT_LEFT: u64 = 160;
const PLOT_TOP: u64 = 76;
const SECOND_WIDTH: u64 = 4;
const LANE_HEIGHT: u64 = 48;
const WIDTH: u64 = x_of(TRAFFIC.end) + 110;

const FIRST_SECOND: u64 = TRAFFIC.start / TICK_SECONDS * TICK_SECONDS;
const TICK_SECONDS: u64 = 15;

/// Marks differ in height as well as colour, for readers who cannot tell the colours apart.
const ADMITTED: Mark = Mark { height: 24, colour: BLUE };
const DENIED: Mark = Mark { height: 6, colour: ORANGE };

pub(super) struct Picture<'a>(pub(super) &'a [Lane]);

impl Display for Picture<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let plot_bottom = PLOT_TOP + LANE_HEIGHT * self.0.len() as u64;
        let height = plot_bottom + 2 * MARGIN;
        open(f, WIDTH, height)?;
        heading(f)?;
        time_axis(f, plot_bottom)?;
        for (lane, row) in self.0.iter().zip(1..) {
            draw_lane(f, lane, PLOT_TOP + row * LANE_HEIGHT - 12)?;
        }
        writeln!(f, "</svg>")
    }
}

fn heading(f: &mut Formatter<'_>) -> fmt::Result {
    let title = format!("One request a second against a limit of {RATE}");
    text(f, MARGIN, 32, Style::Strong, title)?;
    for (mark, meaning, x) in [(ADMITTED, "admitted", 0), (DENIED, "denied", 90)] {
        let x = WIDTH - 280 + x;
        mark.draw(f, [x], 36)?;
        text(f, x + 10, 32, Style::Note, meaning)?;
    }
    text(f, WIDTH - MARGIN, PLOT_TOP - 16, Style::RightNote, "most in")?;
    text(f, WIDTH - MARGIN, PLOT_TOP, Style::RightNote, "any minute")
}

fn time_axis(f: &mut Formatter<'_>, bottom: u64) -> fmt::Result {
    for second in (FIRST_SECOND..=TRAFFIC.end).step_by(TICK_SECONDS as usize) {
        let x = x_of(second);
        let colour = if second.is_multiple_of(PERIOD_SECONDS) { FAINT_INK } else { RULE };
        // The line runs in the gap before the second's mark.
        writeln!(f, "<path d='M{} {PLOT_TOP}V{bottom}h1V{PLOT_TOP}z' fill='{colour}'/>", x - 1)?;
        text(f, x, bottom + 18, Style::Tick, format!("{}:{:02}", second / 60, second % 60))?;
    }
    Ok(())
}

fn draw_lane(f: &mut Formatter<'_>, lane: &Lane, baseline: u64) -> fmt::Result {
    if lane.settings.is_empty() {
        text(f, MARGIN, baseline - 7, Style::Strong, lane.name)?;
    } else {
        text(f, MARGIN, baseline - 14, Style::Strong, lane.name)?;
        text(f, MARGIN, baseline + 2, Style::Note, &lane.settings)?;
    }
    ADMITTED.draw(f, lane.admitted.iter().copied().map(x_of), baseline)?;
    DENIED.draw(f, lane.denied.iter().copied().map(x_of), baseline)?;
    text(f, WIDTH - MARGIN, baseline - 7, Style::Figure, lane.peak())
}

const fn x_of(second: u64) -> u64 {
    PLOT_LEFT + (second - FIRST_SECOND) * SECOND_WIDTH
}

/// The bar that stands for one request.
struct Mark {
    height: u64,
    colour: &'static str,
}

impl Mark {
    fn draw(
        &self,
        f: &mut Formatter<'_>,
        lefts: impl IntoIterator<Item = u64>,
        baseline: u64,
    ) -> fmt::Result {
        let (Self { height, colour }, width) = (self, SECOND_WIDTH - 1);
        write!(f, "<path fill='{colour}' d='")?;
        for left in lefts {
            write!(f, "M{left} {baseline}v-{height}h{width}v{height}z")?;
        }
        writeln!(f, "'/>")
    }
}
