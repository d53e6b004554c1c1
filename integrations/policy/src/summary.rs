//! The limits in force, as a Markdown table.

use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use crate::attribute::Attribute;
use crate::compile::Rules;
use crate::config;
use crate::limit::{Limit, LimitKind};
use crate::secrets::{scrubbed, shown};

type Row = [String; 5];

pub(crate) fn write<'a, C>(
    f: &mut fmt::Formatter<'_>,
    rules: &'a Rules<C>,
    overrides: impl Iterator<Item = &'a config::Override>,
    unix_time: Duration,
) -> fmt::Result {
    let mut rows = vec![["Limit", "Routes", "Quota", "Key", "Notes"].map(String::from)];
    for (index, policy) in rules.policies.iter().enumerate() {
        let mut routes = policy.routes.clone();
        routes.extend((rules.fallback == Some(index)).then(|| "all others".into()));
        let mut routes =
            if routes.is_empty() { "attached in code".into() } else { routes.join(", ") };
        for limit in policy.limits.iter().filter(|limit| limit.kind != LimitKind::Pending) {
            rows.push(limit_row(limit, std::mem::replace(&mut routes, "the same".into())));
        }
    }
    let ranges = rules.limits().flat_map(|limit| limit.ranges.settings());
    let ranges = ranges.filter(|it| it.until.is_none_or(|until| UNIX_EPOCH + unix_time < until));
    rows.extend(overrides.chain(ranges).map(override_row));
    if let Some(blocks) = &rules.blocks {
        let (after, duration) =
            (blocks.settings.after, jiff::SignedDuration::try_from(blocks.settings.duration));
        let note = format!("for {:#} after {after} rejections", duration.unwrap_or_default());
        rows.push([
            "(block)".into(),
            "all with a policy".into(),
            "blocked".into(),
            "ip".into(),
            note,
        ]);
    }
    if let Some(store) = &rules.store_settings {
        let note = format!("shared through Redis; in an outage, {}", store.on_outage);
        rows.push(["(store)".into(), String::new(), String::new(), String::new(), note]);
    }
    if let Some(state) = &rules.state_settings {
        let note = format!("saved in {}", state.file.display());
        rows.push(["(state)".into(), String::new(), String::new(), String::new(), note]);
    }
    let mut exempt = rules.exempt.clone();
    exempt.extend(rules.fallback.is_none().then(|| "all others".into()));
    if !exempt.is_empty() {
        rows.push([
            "(exempt)".into(),
            exempt.join(", "),
            "unlimited".into(),
            String::new(),
            String::new(),
        ]);
    }
    write_rows(f, rows)
}

fn limit_row<C>(limit: &Limit<C>, routes: String) -> Row {
    let notes = [
        limit.when.as_ref().map(|test| format!("when {test}")),
        limit.unless.as_ref().map(|test| format!("unless {test}")),
        (limit.kind == LimitKind::Failures).then(|| "counts failures".into()),
        (limit.kind == LimitKind::Cost).then(|| "counts cost".into()),
        (limit.cost != 1).then(|| format!("cost {}", limit.cost)),
        limit.variable.as_ref().map(|variable| format!("rate from {variable}")),
        limit.is_trial.then(|| "dry run".into()),
    ];
    let key = limit.key.combinations().map(ToString::to_string).collect::<Vec<_>>().join(", else ");
    let plans = limit.plans.iter().map(|(plan, rate, _)| Some(format!("{rate} on plan {plan}")));
    [limit.name.to_string(), routes, limit.quota_text(), key, joined(plans.chain(notes))]
}

fn override_row(settings: &config::Override) -> Row {
    let key = settings.key.iter().map(|(name, value)| match name.parse::<Attribute>() {
        Ok(attribute) if attribute.may_be_secret() => Some(format!("one {name}")),
        _ => Some(format!("{name} {}", shown(value))),
    });
    let until = settings.until.and_then(|until| jiff::Timestamp::try_from(until).ok());
    let notes = [Some("override".into()), until.map(|until| format!("until {until:.0}"))];
    let quota = [
        Some(settings.rate.to_string()),
        settings.burst.map(|burst| format!("burst {burst}")),
        settings.anniversary.map(|day| format!("turns on day {day}")),
    ];
    [settings.limit.trim().into(), String::new(), joined(quota), joined(key), joined(notes)]
}

fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn write_rows(f: &mut fmt::Formatter<'_>, rows: Vec<Row>) -> fmt::Result {
    /// One long list of routes should not widen every row.
    const MAX_PADDING: usize = 48;

    let plain = |cell: String| scrubbed(&cell).replace('|', "\\|").replace(char::is_control, " ");
    let mut rows: Vec<Row> = rows.into_iter().map(|row| row.map(plain)).collect();
    let widest =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; 5] = std::array::from_fn(|column| widest(column).min(MAX_PADDING));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    for row in rows {
        for (cell, width) in row.iter().zip(widths) {
            write!(f, "| {cell:width$} ")?;
        }
        writeln!(f, "|")?;
    }
    Ok(())
}
