//! `ratecore replay`: runs logs through policies, on the logs' own time.

mod busiest;
mod change;
mod ranking;
mod report;
mod tally;
mod text;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ratecore_policy::config::Count;
use ratecore_policy::{Config, Simulation};

use self::change::Change;
use self::report::{Logs, Report};
use self::tally::Tally;
use crate::input::{Input, lines};
use crate::line::{FieldNames, Format, check_nanoseconds};
use crate::output::{DecisionWriter, print, print_json};
use crate::quota::QuotaFlags;
use crate::request::{AttributeLayout, is_supplied, pair};
use crate::sorting::{BadLine, Sorter};
use crate::trace;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Common or combined logs, JSON lines or CSV, gzipped or not; - is standard input
    /// [default: standard input with --config, and otherwise a generated sample]
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,

    /// The policy file. Give a second one to see whom the change would refuse or free
    #[arg(short, long = "config", value_name = "FILE")]
    configs: Vec<PathBuf>,

    /// The name of a field in JSON or CSV, such as ip=src, time=at or tenant=org.id
    #[arg(long = "field", value_name = "FIELD=NAME", value_parser = field)]
    fields: Vec<(String, String)>,

    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// Print every decision as CSV, in place of the report
    #[arg(long, conflicts_with = "json")]
    decisions: bool,

    #[command(flatten)]
    quota: QuotaFlags,
}

fn field(text: &str) -> Result<(String, String)> {
    let (field, name) = pair(text).map_err(anyhow::Error::msg)?;
    let known = Vec::from_iter(FieldNames::fixed());
    ensure!(
        is_supplied(&field) || known.contains(&field.as_str()),
        "there is no field {field:?}; choose from {}, or an attribute such as user or header:NAME",
        known.join(", ")
    );
    Ok((field, name))
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let most = if args.decisions { 1 } else { 2 };
    ensure!(args.configs.len() <= most, "give --config at most twice, or once with --decisions");
    let mut paths = Vec::from_iter(args.logs.iter().map(PathBuf::as_path));
    if paths.is_empty() && args.configs.is_empty() && !args.json {
        return trace::run(None, args.quota, args.decisions);
    } else if paths.is_empty() {
        ensure!(!io::stdin().is_terminal(), "name a log, or pipe one in");
        paths.push(Path::new("-"));
    }
    let load = |path: &PathBuf| Ok((path.display().to_string(), Config::load(path)?));
    let mut configs = args.configs.iter().map(load).collect::<Result<Vec<_>>>()?;
    if configs.is_empty() {
        args.quota.build()?;
    }
    let names = FieldNames::new(attributes_of(&configs)?, &args.fields);

    let sizes = paths.iter().map(|path| path.metadata().map_or(0, |file| file.len()));
    let (mut sorter, progress) = (Sorter::new(&names), progress_bar("Reading", sizes.sum()));
    for path in &paths {
        let input = Input::open(path, &progress)?;
        let head = String::from_utf8_lossy(input.head());
        let (format, is_blank) = (Format::detect(lines(&head), &names), head.trim().is_empty());
        let may_be_trace = configs.is_empty() && paths.len() == 1 && !args.json;
        match format {
            _ if may_be_trace && format.as_ref().is_none_or(Format::is_trace) => {
                progress.finish_and_clear();
                return trace::run(Some(input), args.quota, args.decisions);
            }
            Some(format) => sorter.add(input, &format, &names)?,
            None if is_blank => {}
            None => bail!(
                "{} is not a common or combined log, JSON lines, or CSV whose header names a time \
                 and a client; name other columns as in --field time=at --field ip=src",
                input.name
            ),
        }
    }
    progress.finish_and_clear();
    if configs.is_empty() {
        let count = if sorter.survey.has_cost { Count::Cost } else { Count::Requests };
        configs.push((args.quota.to_string(), args.quota.to_config(count)?));
    }
    decide(sorter, &configs, &names, args)
}

/// Validates the configurations, and gives the attributes that they would read from a log.
fn attributes_of(configs: &[(String, Config)]) -> Result<Vec<String>> {
    let mut attributes = BTreeSet::new();
    for (_, config) in configs {
        let simulation = Simulation::new(config, SystemTime::now(), |_| false)?;
        attributes.extend(simulation.limits().iter().flat_map(|limit| limit.missing.clone()));
        let proxies = &config.client_ip;
        if proxies.hops.is_some() || !proxies.trusted_proxies.is_empty() {
            let header = proxies.header.as_deref().unwrap_or("x-forwarded-for");
            attributes.insert(format!("header:{}", header.trim().to_ascii_lowercase()));
        }
    }
    Ok(attributes.into_iter().filter(|name| is_supplied(name)).collect())
}

fn decide(
    mut sorter: Sorter,
    configs: &[(String, Config)],
    names: &FieldNames,
    args: &Args,
) -> Result<()> {
    let survey = &sorter.survey;
    if survey.requests == 0 {
        let lacks_field = |bad: &BadLine| bad.cause.starts_with("it has no");
        let hint = match survey.first_bad_lines.iter().any(lacks_field) {
            true => "; in JSON or CSV, name other fields as in --field time=at --field ip=src",
            false => "",
        };
        bail!(
            "{}",
            format!("the logs hold no request{hint}\n{}", text::bad_lines(survey)).trim_end()
        );
    }
    check_nanoseconds(survey.first..=survey.last)?;
    let tally = |(name, config): &(String, _)| Tally::new(name, config, survey, names);
    let mut tallies = configs.iter().map(tally).collect::<Result<Vec<_>>>()?;
    let mut change = (tallies.len() == 2).then(Change::default);
    let mut decisions = args.decisions.then(DecisionWriter::new).transpose()?;
    let (layout, first) = (AttributeLayout::new(&names.attributes), survey.first);
    let (progress, mut decided) = (progress_bar("Deciding", survey.requests), 0_u64);

    sorter.replay(|time, entry| {
        let line =
            if entry.target.is_empty() { ("GET", "/") } else { (entry.method, entry.target) };
        let request = layout.request(line, entry.ip, &entry.attributes, entry.cost);
        let decision = tallies[0].decide(&request, time, entry);
        if let (Some(change), [before, after]) = (&mut change, &mut tallies[..]) {
            after.decide(&request, time, entry);
            change.count(before, after);
        }
        if let Some(decisions) = &mut decisions {
            let key = if entry.host.is_empty() { &entry.ip.to_string() } else { entry.host };
            let at = Duration::from_nanos(time - first);
            decisions.write((at, key, entry.cost.unwrap_or(1)), decision)?;
        }
        decided += 1;
        if decided.is_multiple_of(1 << 16) {
            progress.set_position(decided);
        }
        Ok(())
    })?;
    progress.finish_and_clear();

    if let Some(decisions) = decisions {
        eprint!("{}", text::bad_lines(&sorter.survey));
        return decisions.finish();
    }
    let report = Report {
        logs: Logs::new(&sorter.survey),
        configs: tallies.into_iter().map(Tally::finish).collect(),
        change: change.map(Change::finish),
    };
    if args.json { print_json(&report) } else { print(text::render(&report, &sorter.survey)) }
}

/// It is drawn only on a terminal. A `length` of zero is one that is not known.
fn progress_bar(action: &'static str, length: u64) -> ProgressBar {
    let template = if length == 0 { "{msg} {bytes}" } else { "{msg} {wide_bar} {percent}%" };
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    let bar = ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.with_message(action)
}
