//! A replay's report, for a person to read.

use std::time::Duration;

use super::report::{Chart, ConfigReport, Counts, LimitReport, Ranked, Report};
use crate::output::{duration, escaped, table};
use crate::sorting::Survey;

/// Its parts are paragraphs.
pub(super) fn render(report: &Report<'_>, survey: &Survey) -> String {
    let span = duration(Duration::from_nanos(survey.last - survey.first));
    let dates = report.logs.first.as_ref().zip(report.logs.last.as_ref());
    let dates = dates.map(|(first, last)| format!(", from {first} to {last}")).unwrap_or_default();
    let mut parts =
        vec![format!("{} requests in {span}{dates}\n", survey.requests), bad_lines(survey)];
    if survey.without_path != 0 {
        parts.push(format!("{} have no path, and count as GET /.\n", survey.without_path));
    }
    parts.extend(report.configs.iter().flat_map(config));
    if let (Some(change), [before, after]) = (&report.change, &report.configs[..]) {
        parts.push(format!("== From {} to {}\n", escaped(&before.name), escaped(&after.name)));
        parts.push(ranking("Newly refused", &change.newly_refused));
        parts.push(ranking("Freed", &change.freed));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

/// Empty if there are none.
pub(super) fn bad_lines(survey: &Survey) -> String {
    let named = survey.first_bad_lines.iter().map(|bad| {
        format!("  {}, line {}: {}\n", escaped(&bad.log), bad.line, escaped(&bad.cause))
    });
    match survey.bad_lines {
        0 => String::new(),
        count => format!("Lines that could not be read: {count}\n{}", String::from_iter(named)),
    }
}

fn config(report: &ConfigReport) -> Vec<String> {
    let Counts { requests, admitted, denied } = report.counts;
    let of_which =
        |count, what| if count == 0 { String::new() } else { format!(", of which {count} {what}") };
    let percent = 100.0 * denied as f64 / requests as f64;
    let totals = format!(
        "admitted  {admitted}{}\ndenied    {denied} ({percent:.2}%){}\n",
        of_which(report.unlimited, "met no limit that was judged"),
        of_which(report.blocked, "came from a blocked address"),
    );
    let named = |name: &str, is_trial| format!("{name}{}", if is_trial { " (trial)" } else { "" });
    let policies = report.policies.iter().filter(|it| it.counts.requests != 0).map(|policy| {
        let [requests, admitted, denied] = figures(policy.counts);
        [named(policy.name, policy.is_trial), requests, admitted, denied]
    });
    let judged = || report.limits.iter().filter(|limit| limit.is_judged);
    let limits = judged().map(|limit| {
        let ([requests, admitted, denied], rate) = (figures(limit.counts), limit.rate.clone());
        [named(limit.name, limit.is_trial), rate.unwrap_or_default(), requests, admitted, denied]
    });
    let busiest = judged().filter_map(|limit| {
        let busiest = limit.busiest.as_ref()?;
        let callers =
            format!("{}{}", if busiest.is_sampled { "about " } else { "" }, busiest.callers);
        let [median, p99, p999, most] =
            [busiest.median, busiest.p99, busiest.p999, busiest.most].map(|it| it.to_string());
        Some([limit.name.into(), limit.rate.clone()?, callers, median, p99, p999, most])
    });
    let mut parts = vec![
        format!("== {}\n", escaped(&report.name)),
        totals,
        table(["Policy", ">Requests", ">Admitted", ">Denied"], policies),
        table(["Limit", "Rate", ">Requests", ">Admitted", ">Denied"], limits),
        report.limits.iter().filter_map(gap).collect(),
        "What each caller asked for in its busiest period:\n".to_owned()
            + &table(["Limit", "Rate", ">Callers", ">Median", ">99%", ">99.9%", ">Most"], busiest),
        ranking("Denied", &report.denied_callers),
    ];
    if report.limits.iter().any(|limit| limit.is_trial) {
        parts.push(ranking("Denied in trials", &report.denied_by_trials));
    }
    if report.overflowed != 0 {
        let count = report.overflowed;
        parts.push(format!(
            "A limit's `memory` ran out, so {count} decisions may be stricter than its rate.\n"
        ));
    }
    parts.push(chart(&report.chart));
    parts
}

fn figures(counts: Counts) -> [String; 3] {
    [counts.requests, counts.admitted, counts.denied].map(|count| count.to_string())
}

/// A line on what the logs could not tell of a limit.
fn gap(limit: &LimitReport) -> Option<String> {
    let (name, missing) = (limit.name, limit.missing.join(" or "));
    Some(match limit {
        LimitReport { is_unrouted: true, .. } => {
            format!("{name} could not be judged: it has no route.\n")
        }
        LimitReport { rate: None, .. } => {
            format!("{name} could not be judged: the logs do not say how long requests took.\n")
        }
        LimitReport { is_judged: false, .. } => {
            format!("{name} could not be judged: the logs have no {missing}.\n")
        }
        _ if missing.is_empty() => return None,
        _ => format!("{name} was judged as if no request had a {missing}: the logs have none.\n"),
    })
}

fn ranking(title: &str, ranked: &Ranked) -> String {
    if ranked.requests == 0 {
        return format!("{title}: nobody\n");
    }
    let at_least = if ranked.is_lower_bound { "at least " } else { "" };
    let plural = |count: u64, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (requests, callers) =
        (plural(ranked.requests, "request"), plural(ranked.callers as u64, "caller"));
    let rows =
        ranked.most.iter().map(|it| [it.requests.to_string(), it.limit.into(), it.caller.clone()]);
    format!(
        "{title}: {requests} of {at_least}{callers}\n{}",
        table([">Requests", "Limit", "Caller"], rows)
    )
}

fn chart(chart: &Chart) -> String {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let row = |name, counts: &[u64]| {
        let most = counts.iter().copied().max().unwrap_or(0);
        let bars = counts.iter().map(|&count| BARS[(count * 8).div_ceil(most.max(1)) as usize]);
        format!("{name:8} |{}| up to {most}\n", String::from_iter(bars))
    };
    let step = duration(Duration::from_secs(chart.step_seconds));
    format!(
        "In steps of {step}:\n{}{}",
        row("requests", &chart.requests),
        row("denied", &chart.denied)
    )
}
