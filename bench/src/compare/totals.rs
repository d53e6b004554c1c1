//! What a table's rows come to, and the targets that concern more than a row's own verdict.

use std::io::{self, Write};

use super::layout::Layout;
use super::row::{Row, Verdict};
use crate::contender::Contender;
use crate::workload::{Goal, Target};

/// The plainest keyed row, and the most that it may take as a multiple of the floor.
const HOT_KEYS: (&str, f64) = ("gcra/10k/u64/admitted/1t", 1.2);

pub(super) fn write(out: &mut impl Write, layout: &Layout, rows: &[Row]) -> io::Result<()> {
    writeln!(out, "\nRows that meet their target: {}.", tally(rows.iter().map(Row::verdict)))?;

    let keyed: Vec<_> = rows.iter().filter(|row| row.target == Target::Keyed).collect();
    if !keyed.is_empty() {
        let basic = tally(keyed.iter().map(|row| row.verdict_by(Goal::BASIC)));
        writeln!(out, "Keyed rows that meet the basic target of {}: {basic}.", Goal::BASIC)?;
    }
    hot_keys(out, rows)?;
    geometric_means(out, layout, &keyed)
}

fn tally(verdicts: impl Iterator<Item = Verdict> + Clone) -> String {
    let judged =
        verdicts.filter(|verdict| !matches!(verdict, Verdict::Unknown | Verdict::NoTarget));
    let met = judged.clone().filter(|&verdict| verdict != Verdict::Missed);
    format!("{} of {}", met.count(), judged.count())
}

fn hot_keys(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    let (name, most) = HOT_KEYS;
    let row = rows.iter().find(|row| row.name == name);
    let Some(cost) = row.and_then(|row| row.lead_over(Contender::Floor)).map(f64::recip) else {
        return Ok(());
    };
    let verdict = Verdict::from(Some(cost <= most));
    writeln!(out, "`{name}` takes {cost:.2}x the floor (target {most}x, met: {verdict}).")
}

fn geometric_means(out: &mut impl Write, layout: &Layout, rows: &[&Row]) -> io::Result<()> {
    let means = layout.ratios.iter().filter_map(|ratio| {
        let leads: Option<Vec<_>> = rows.iter().map(|row| ratio.of(row)).collect();
        Some((ratio.peer, geometric_mean(&leads?)?))
    });
    for (index, (peer, mean)) in means.enumerate() {
        if index == 0 {
            writeln!(out, "\nGeometric means of the keyed rows:\n")?;
        }
        write!(out, "- {mean:.2}x {peer}")?;
        if peer == Contender::GovernorAhash {
            let [full, basic] = [Goal::FULL, Goal::BASIC].map(|goal| {
                let least = goal.mean_over_ahash;
                format!("{least}x, met: {}", Verdict::from(Some(mean >= least)))
            });
            write!(out, " (target {full}; basic {basic})")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn geometric_mean(values: &[f64]) -> Option<f64> {
    let log_sum: f64 = values.iter().map(|value| value.ln()).sum();
    (!values.is_empty()).then(|| (log_sum / values.len() as f64).exp())
}

#[cfg(test)]
mod tests {
    use super::Contender::{Floor, Governor, GovernorAhash, Ratecore};
    use super::*;

    #[test]
    fn keyed_rows_are_totalled_by_both_goals() -> io::Result<()> {
        let row = |name: &str, target, governor, ahash| Row {
            name: name.to_owned(),
            unit: "ns",
            target,
            figures: [(Ratecore, 1.0), (Governor, governor), (GovernorAhash, ahash), (Floor, 0.8)]
                .into(),
        };
        let rows = [
            row(HOT_KEYS.0, Target::Keyed, 2.0, 1.5),
            row("", Target::Keyed, 8.0, 3.0),
            row("", Target::Lead(50.0), 100.0, 100.0),
        ];
        let mut out = Vec::new();
        write(&mut out, &Layout::ALL[0], &rows)?;
        let expected = "
Rows that meet their target: 2 of 3.
Keyed rows that meet the basic target of 2x, 1.5x: 2 of 2.
`gcra/10k/u64/admitted/1t` takes 1.25x the floor (target 1.2x, met: NO).

Geometric means of the keyed rows:

- 4.00x governor
- 2.12x governor-ahash (target 3x, met: NO; basic 2x, met: yes)
";
        assert_eq!(String::from_utf8_lossy(&out), expected);
        Ok(())
    }
}
