//! The `compare` command: every contender on every workload, as Markdown tables.
//!
//! Contenders take turns in short rounds, so that a busy spell on the machine falls on all of them.

mod latency;
mod layout;
mod means;
mod notes;
mod row;
mod table;

use std::array;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::layout::Layout;
use self::row::{Figures, Row};
use self::table::Table;
use crate::contender::Contender;
use crate::growth::{Growth, Metric};
use crate::workload::{self, Section, Workload};

const STALL_ROUNDS: usize = 3;

/// The options of `compare`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run only the rows whose names contain one of these, such as `10k/u64/admitted/1t`
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,

    /// Add rows for the keys of these traces, in their recorded order
    #[arg(long, value_name = "FILE", num_args = 1..)]
    traffic: Vec<PathBuf>,

    /// Leave these contenders out (comma-separated)
    #[arg(long, value_name = "CONTENDER", value_delimiter = ',')]
    without: Vec<Contender>,

    /// How many rounds to take each median over
    #[arg(long, value_name = "N", default_value = "5")]
    rounds: NonZeroUsize,

    /// Print the names of the rows instead of running them
    #[arg(long)]
    list: bool,
}

impl Args {
    fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    fn thread_counts(&self, workload: &dyn Workload) -> Vec<usize> {
        let selected =
            |&threads: &usize| row_names(workload, threads).iter().any(|name| self.selects(name));
        workload.threads().iter().copied().filter(selected).collect()
    }

    fn included(&self, mut contenders: Vec<Contender>) -> Vec<Contender> {
        contenders.retain(|contender| !self.without.contains(contender));
        contenders
    }
}

/// Measures the selected rows, printing each as it is done.
///
/// # Errors
///
/// Fails if no row is selected, a trace is unreadable, or a contender decides wrongly.
pub fn run(args: &Args) -> Result<()> {
    let mut workloads = workload::all(&args.traffic)?;
    workloads.retain(|workload| !args.thread_counts(&**workload).is_empty());
    let mut growths = Growth::all();
    growths.retain(|growth| args.selects(&growth.name()));
    ensure!(
        !(workloads.is_empty() && growths.is_empty()),
        "no row matches {:?}; `compare --list` shows their names, and `http/` rows need `--features http`",
        args.filters,
    );
    if cfg!(debug_assertions) && !args.list {
        eprintln!("warning: timings from a debug build mean nothing; pass --release to cargo");
    }

    let mut out = io::stdout().lock();
    let mut gap = "";
    for layout in &Layout::ALL {
        let workloads =
            workloads.iter().map(Box::as_ref).filter(|row| row.section() == layout.section);
        let growths = growths.iter().filter(|row| row.section() == layout.section);

        let mut names = Vec::new();
        for workload in workloads.clone() {
            let thread_counts = args.thread_counts(workload).into_iter();
            names.extend(thread_counts.flat_map(|threads| row_names(workload, threads)));
        }
        names.extend(growths.clone().map(Growth::name));
        if names.is_empty() {
            continue;
        }
        if args.list {
            writeln!(out, "{}", names.join("\n"))?;
            continue;
        }

        write!(out, "{gap}")?;
        gap = "\n";
        let mut table = Table::start(&mut out, layout, &names)?;
        for workload in workloads {
            for row in measure_workload(workload, args)? {
                table.push(row)?;
            }
        }
        for growth in growths {
            table.push(measure_growth(growth, args)?)?;
        }
        table.finish(args.rounds.get())?;
    }
    Ok(())
}

fn row_names(workload: &dyn Workload, threads: usize) -> Vec<String> {
    match workload.section() {
        Section::Latency => latency::row_names(&workload.name(threads)).into(),
        _ => vec![workload.name(threads)],
    }
}

/// The rows of every thread count. They share limiters, which can take longer to load than to time.
fn measure_workload(workload: &dyn Workload, args: &Args) -> Result<Vec<Row>> {
    let thread_counts = args.thread_counts(workload);
    let contenders = args.included(workload.contenders());
    let fixture = workload.fixture();
    let mut runners = Vec::new();
    for &contender in &contenders {
        let context = || format!("{}: {contender}", workload.name(thread_counts[0]));
        runners.push(fixture.load(contender).with_context(context)?);
    }

    let (rounds, calls) = (args.rounds.get(), workload.calls_per_round());
    let mut rows = Vec::new();
    for threads in thread_counts {
        let figures = match workload.section() {
            Section::Latency => interleave(&contenders, rounds, median, |side| {
                latency::percentiles(runners[side].time_each(threads, calls)?)
            })
            .map(Vec::from),
            _ => interleave(&contenders, rounds, median, |side| {
                Ok([runners[side].time(threads, calls)?.as_nanos() as f64 / calls as f64])
            })
            .map(Vec::from),
        };
        let figures = figures.with_context(|| workload.name(threads))?;
        for (name, mut figures) in row_names(workload, threads).into_iter().zip(figures) {
            if workload.contenders().contains(&Contender::TowerGovernor) {
                subtract_floor(&mut figures).with_context(|| name.clone())?;
            }
            let mean_for = workload.is_in_means().then_some(threads);
            rows.push(Row { name, unit: "ns", mean_for, figures });
        }
    }
    Ok(rows)
}

/// Leaves each other side with the time that it adds to the floor's.
fn subtract_floor(figures: &mut Figures) -> Result<()> {
    let floor = figures.remove(&Contender::Floor).context("added time needs the floor to run")?;
    figures.values_mut().for_each(|figure| *figure -= floor);
    figures.insert(Contender::Floor, floor);
    Ok(())
}

fn measure_growth(growth: &Growth, args: &Args) -> Result<Row> {
    let (unit, rounds, summary): (_, _, Summary) = match growth.metric {
        Metric::NewKey => ("ns", args.rounds.get(), median),
        // Being descheduled looks like a stall, and can only lengthen one.
        Metric::Stall => ("ms", STALL_ROUNDS, least),
        Metric::Heap | Metric::FullHeap => ("B/key", 1, least),
    };
    let contenders = args.included(growth.contenders());
    let sample = |side: usize| Ok([growth.measure(contenders[side])?]);
    let [figures] =
        interleave(&contenders, rounds, summary, sample).with_context(|| growth.name())?;
    Ok(Row { name: growth.name(), unit, mean_for: None, figures })
}

/// Reduces one or more samples, in ascending order, to a figure.
type Summary = fn(&[f64]) -> f64;

pub(crate) fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn least(sorted: &[f64]) -> f64 {
    sorted[0]
}

/// Samples each contender once per round, for `N` rows. `sample` takes an index into `contenders`.
fn interleave<const N: usize>(
    contenders: &[Contender],
    rounds: usize,
    summary: Summary,
    mut sample: impl FnMut(usize) -> Result<[f64; N]>,
) -> Result<[Figures; N]> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for (side, &contender) in contenders.iter().enumerate() {
            samples[side].push(sample(side).context(contender)?);
        }
    }
    Ok(array::from_fn(|row| {
        let figures = samples.iter().map(|rounds| {
            let mut samples: Vec<_> = rounds.iter().map(|round| round[row]).collect();
            samples.sort_by(f64::total_cmp);
            summary(&samples)
        });
        contenders.iter().copied().zip(figures).collect()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_time_leaves_out_the_floor() -> Result<()> {
        let mut figures = Figures::from([(Contender::Ratecore, 9.0), (Contender::Floor, 4.0)]);
        subtract_floor(&mut figures)?;
        assert_eq!(figures, [(Contender::Ratecore, 5.0), (Contender::Floor, 4.0)].into());
        Ok(())
    }

    #[test]
    fn contenders_take_turns_and_keep_their_own_samples() -> Result<()> {
        let contenders = [Contender::Ratecore, Contender::Floor];
        let mut samples = [9.0, 4.0, 1.0, 6.0, 2.0, 5.0].into_iter();
        let [figures] =
            interleave(&contenders, 3, median, |_| Ok([samples.next().context("spent")?]))?;
        assert_eq!(figures[&Contender::Ratecore], 2.0);
        assert_eq!(figures[&Contender::Floor], 5.0);
        Ok(())
    }
}
